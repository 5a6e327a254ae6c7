"""Traces whose evidence is kept beside their answers, for fitting the calibration and for the ablation."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

import attribution
from attribution.causes.results import Run
from attribution.commands import trace
from attribution.ranking.evidence import Evidence
from benchmarks.cases import Question, SavedCase


@dataclass(frozen=True)
class Trial:
    case: str
    behaviour: str
    name: str
    examples: int
    evidence: Evidence
    doc_ids: list[str]
    is_planted: NDArray[np.bool_]
    """For each document that was read."""
    planted: int
    """In the part of the corpus that was searched."""
    rivals: dict[str, NDArray[np.float64]]
    """Scores that are not signals, of the documents that were read."""


def run_trial(
    case: SavedCase, question: Question, hidden: bool, rivals: dict[str, dict[str, float]], explain: bool
) -> Run:
    """Traces the report as a user would, and saves what was read."""
    with patch.object(trace, "Accusation", wraps=trace.Accusation) as accusation:
        where = question.hiding if hidden else None
        options = {"where": where, "explain": explain, "home": case.home, "cache": case.cache}
        run = attribution.trace(question.report, top=10**6, **options)
    found = accusation.call_args.args[2].found
    candidates = {candidate.content_hash: candidate for candidate in run.candidates}
    read = [candidates[key] for key in found.keys]
    doc_ids = [candidate.doc_id for candidate in read]
    trial = Trial(
        case.folder.name,
        question.behaviour,
        question.name + " hidden" * hidden,
        len(question.report.examples or run.drawn_examples),
        replace(found.evidence),
        doc_ids,
        np.isin(doc_ids, list(question.planted)),
        0 if hidden else len(question.planted),
        {name: np.array([scores[doc_id] for doc_id in doc_ids]) for name, scores in rivals.items()}
        | {"whole gradient": np.array([candidate.gradient_score for candidate in read])},
    )
    path = case.homes / "trials" / f"{trial.name}.pickle"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(trial))
    return run


def saved_trials(homes: Path, cases: list[str]) -> Iterator[Trial]:
    for case in cases:
        for path in sorted((homes / "trials" / case).glob("*.pickle")):
            yield pickle.loads(path.read_bytes())
