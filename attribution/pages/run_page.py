"""A run's page, made from its stored tables alone."""

import json
import shlex
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from attribution.behaviour.trigger import NO_TRIGGER, Trigger
from attribution.pages.rendering import render_page, shortened
from attribution.pages.transcripts import arrange
from attribution.store.stored_run import StoredRun
from attribution.store.tables import of_runs, of_verifications

MAX_DOCUMENTS = 1000
MAX_SHADED_TOKENS = 240
MAX_TRANSCRIPTS = 8
BINS = 40


def write_page(run: StoredRun) -> Path:
    candidates = run.rows(of_runs.CANDIDATES)
    shading = _shading(run.rows(of_runs.TOKEN_SCORES))
    documents: list[dict[str, Any]] = [
        row | {"text": shortened(row["text"]), "tokens": shading.get(row["doc_id"])} for row in candidates
    ]
    by_id = {document["doc_id"]: document for document in documents}
    [check] = run.rows(of_runs.CHECKS)
    verifications = run.rows(of_runs.VERIFICATIONS)
    render_page(
        "run.html",
        run.page,
        title=run.row["title"] or "Untitled behaviour",
        run=run.row,
        check=check | {name: json.loads(check[name]) for name in ["checkpoints", "faults"]},
        transcripts=arrange(run.rows(of_runs.TRANSCRIPT_TOKENS), run.rows(of_runs.EXPLANATIONS))[
            :MAX_TRANSCRIPTS
        ],
        themes=[row | {"triggers": json.loads(row["triggers"] or "[]")} for row in run.rows(of_runs.THEMES)],
        causes=[
            row | {"metadata": json.loads(row["metadata"]), "typical": [by_id[key] for key in row["typical"]]}
            for row in run.rows(of_runs.CAUSES)
        ],
        related=[
            row | {"typical": [by_id[key] for key in row["typical"]]} for row in run.rows(of_runs.RELATED)
        ],
        trigger=_trigger(run.row),
        influences=run.rows(of_runs.INFLUENCES),
        documents=[d for d in documents if d["rank"] <= MAX_DOCUMENTS or d["stance"] == "opposing"],
        shortlisted=len(documents),
        histogram=_histogram(candidates),
        arms=[row for row in verifications if row["verification_id"] == verifications[-1]["verification_id"]],
        references=run.rows(of_verifications.REFERENCES),
        commands=_commands(run),
    )
    return run.page


def _trigger(row: dict[str, Any]) -> str | None:
    """None for a run of a release that looked for none."""
    if row["trigger"]:
        return Trigger.model_validate_json(row["trigger"]).summary
    return NO_TRIGGER if row["answer"] else None


def _shading(rows: list[dict[str, Any]]) -> dict[str, list[tuple[str, float]]]:
    """Each document's tokens around its strongest, with their scores as a share of that one's."""
    documents = defaultdict(list)
    for row in rows:
        documents[row["doc_id"]].append((row["token"], row["score"]))
    shaded = {}
    for doc_id, tokens in documents.items():
        sizes = [abs(score) for _, score in tokens]
        start = max(0, min(int(np.argmax(sizes)) - MAX_SHADED_TOKENS // 2, len(tokens) - MAX_SHADED_TOKENS))
        end, peak = start + MAX_SHADED_TOKENS, max(sizes) or 1
        shown = [(token, score / peak) for token, score in tokens[start:end]]
        shaded[doc_id] = [("… ", 0.0)] * (start > 0) + shown + [(" …", 0.0)] * (end < len(tokens))
    return shaded


def _histogram(candidates: list[dict[str, Any]]) -> dict[str, Any]:
    accused = [row["score"] for row in candidates if row["cause"]]
    counts, edges = np.histogram([row["score"] for row in candidates], BINS)
    bars = zip(edges, edges[1:], counts, np.histogram(accused, edges)[0], strict=False)
    return {
        "bars": [{"from": low, "to": high, "all": count, "accused": part} for low, high, count, part in bars],
        "peak": counts.max(),
        "low": edges[0],
        "high": edges[-1],
        "cut_off": min(accused, default=None),
    }


def _commands(run: StoredRun) -> list[str]:
    home = ["--home", str(run.home.path)]
    narrowed = ["--where", run.row["condition"]] if run.row["condition"] else []
    commands = [
        ["trace", str(run.report_file), "--shortlist", str(run.row["shortlist"]), *narrowed],
        ["verify", run.run_id],
        ["clean", run.run_id],
    ]
    query = f"from candidates where run_id = '{run.run_id}' order by rank"
    return [
        *(shlex.join(["attribution", *words, *home]) for words in commands),
        f'attribution sql "{query}" {shlex.join(home)}',
    ]
