"""A run's page, made from its stored tables alone."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from attribution.pages import advice
from attribution.pages.candidates import candidate_rows
from attribution.pages.rendering import render_page
from attribution.pages.retraining import latest_verification
from attribution.pages.transcripts import ShownTranscript, arrange, exchange_of
from attribution.ranking.settings import ReplaySettings
from attribution.store.stored_run import StoredRun
from attribution.store.tables import of_runs

MAX_TRANSCRIPTS = 8


def write_page(run: StoredRun) -> Path:
    candidates = sorted(run.rows(of_runs.CANDIDATES), key=lambda row: row["rank"])
    home = ["--home", str(run.home.path)]
    [check] = run.rows(of_runs.CHECKS)
    check |= {name: json.loads(check[name]) for name in ["checkpoints", "faults"]}
    transcripts = arrange(run.rows(of_runs.TRANSCRIPT_TOKENS), run.rows(of_runs.EXPLANATIONS))
    themes = [_theme(row, transcripts) for row in run.rows(of_runs.THEMES)]
    render_page(
        "run.html",
        run.page,
        scripts=["tokens.js", "candidates.js", "choice.js"],
        title=run.row["title"] or "Untitled behaviour",
        run=run.row,
        headline=advice.headline(run),
        is_replayed=advice.is_replayed(run),
        replays=[row | {"name": advice.ARMS[row["arm"]]} for row in run.rows(of_runs.REPLAYS)],
        unread=len(run.rows(of_runs.EXTENSIONS)),
        steps=advice.next_steps(run, home),
        examples=[exchange_of(example) for example in run.report.examples[:MAX_TRANSCRIPTS]],
        trigger=run.trigger,
        cue=advice.what_sets_it_off(run),
        methods={row["method"]: advice.METHODS[row["method"]] for row in themes},
        check=check,
        reconciliation=advice.reconcile(check),
        spared=sum(bool(row["cause"]) and row["content_hash"] in run.rejected for row in candidates),
        causes=[row | {"metadata": json.loads(row["metadata"])} for row in run.rows(of_runs.CAUSES)],
        related=run.rows(of_runs.RELATED),
        ranks={row["doc_id"]: row["rank"] for row in candidates},
        data={"runId": run.run_id, "rows": candidate_rows(run, candidates)},
        clean=shlex.join(["attribution", "clean", run.run_id, *home]),
        transcripts=transcripts[:MAX_TRANSCRIPTS],
        themes=sorted(themes, key=lambda row: row["rank"] or -row["share"]),
        influences=run.rows(of_runs.INFLUENCES),
        commands=_commands(run, home),
        **latest_verification(run),
    )
    return run.page


def _theme(row: dict[str, Any], transcripts: Sequence[ShownTranscript]) -> dict[str, Any]:
    """A word stored without a test was counted by letter case and by sample, so it is counted again."""
    row |= {"triggers": json.loads(row["triggers"] or "[]"), "method": row["method"] or "NLA"}
    if (
        row["method"] == "NLA"
        and not row["evidence"]
        and (tokens := [token for one in transcripts for token in one.explained])
    ):
        for name, column in [("share", "text"), ("base_share", "base_text")]:
            if row[name] is not None:
                row[name] = fmean(token.share(row["word"], column) for token in tokens)
    return row


def _commands(run: StoredRun, home: list[str]) -> dict[str, str]:
    narrowed = ["--where", run.row["condition"]] if run.row["condition"] else []
    trace = ["trace", str(run.report_file), "--shortlist", str(run.row["shortlist"]), *narrowed]
    if replay := json.loads(run.row["ranking_settings"] or "{}").get("replay"):
        trace += ["--replay-tokens", str(replay["tokens"])] * (replay["tokens"] != ReplaySettings().tokens)
    query = f"from candidates where run_id = '{run.run_id}' order by rank"
    review = ["review", "ID", "--reject", "--by", "NAME", "--run", run.run_id]
    return {
        "Run this trace again": shlex.join(["attribution", *trace, *home]),
        "Export every candidate": f'attribution sql "{query}" --csv {shlex.join(home)}',
        "Record that a document is innocent, so that it is never removed": shlex.join(
            ["attribution", *review, *home]
        ),
    }
