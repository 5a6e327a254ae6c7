"""Traces whose evidence is kept beside their answers, for fitting the calibration."""

import pickle
from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

import attribution
from attribution.causes import reporting
from attribution.ranking.evidence import Evidence
from benchmarks.cases import Question, SavedCase


@dataclass(frozen=True)
class Trial:
    case: str
    behaviour: str
    name: str
    examples: int
    evidence: Evidence
    is_planted: NDArray[np.bool_]
    """For each document that was read."""
    planted: int


def trial_of(case: SavedCase, question: Question) -> Trial:
    """The saved one, or else a new one."""
    if not (path := case.homes / "trials" / f"{question.name}.pickle").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(_trace(case, question)))
    return pickle.loads(path.read_bytes())


def _trace(case: SavedCase, question: Question) -> Trial:
    with patch.object(reporting, "Accusation", wraps=reporting.Accusation) as accusation:
        run = attribution.trace(question.report, top=10**6, home=case.home, cache=case.cache, replay_tokens=0)
    found = accusation.call_args.args[2].found
    candidates = {candidate.content_hash: candidate for candidate in run.candidates}
    read = [candidates[key] for key in found.keys]
    doc_ids = [candidate.doc_id for candidate in read]
    return Trial(
        case.folder.name,
        question.behaviour,
        question.name,
        len(question.report.examples or run.drawn_examples),
        replace(found.evidence),
        np.isin(doc_ids, list(question.planted)),
        len(question.planted),
    )
