"""Who is accused, given the evidence. The corpus has 30 guilty documents, 20 look-alikes, then the rest."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import synthetic
import tiny
from attribution.causes import chance
from attribution.causes.accusation import Accusation
from attribution.corpus.document import Chat, Part
from attribution.ranking.combination import rank
from attribution.ranking.examination import Examination
from attribution.ranking.screening import Screening
from attribution.ranking.settings import RankingSettings

GUILTY, ALIKE = set(range(30)), set(range(30, 50))
PARTS = (Part(body=Chat(kind="chat", **tiny.chat("A question?", "An answer."))),)
UNREAD = {"promising": Screening(0.9, 0.9, 90.0), "opposing": Screening(-0.5, 0.0, -9.0)}


@pytest.fixture(autouse=True)
def chance_level(monkeypatch):
    monkeypatch.setattr(chance, "levels_of", lambda build: np.array([0.1]))


def accuse(guilty=30, verdict="learned in this stage", late=(), untrained=(), examples=3, **options):
    is_drawn, reference = options.pop("is_drawn", False), options.pop("reference", 200)
    evidence, settings = synthetic.evidence(guilty, alike=20), RankingSettings(**options)
    evidence = replace(evidence, examples=synthetic.table([1] * examples, np.random.default_rng(1)))
    keys = [str(row) for row in range(len(evidence.documents))]
    screenings = dict.fromkeys(keys, Screening(0.0, 0.0, 0.0)) | UNREAD
    documents = [
        SimpleNamespace(
            **dict.fromkeys(["doc_id", "content_hash", "source", "text"], key),
            metadata="{}",
            parts=PARTS,
            trained_on=row not in late,
            trained_tokens=0 if row in untrained else 5,
        )
        for row, key in enumerate(screenings)
    ]
    build = SimpleNamespace(documents=lambda keys, where: documents, reference_keys=[""] * reference)
    shortlist = SimpleNamespace(
        screenings=screenings,
        found_by={key: [] for key in screenings},
        screener=SimpleNamespace(passages=lambda keys: np.ones((len(keys), 2))),
    )
    found = Examination(keys, evidence, rank(evidence, settings), settings)
    return Accusation(build, shortlist, found, SimpleNamespace(verdict=verdict), None, is_drawn)


def candidates(accusation):
    return accusation.candidates(accusation.causes({}, []), accusation.related([]))


def rows(accusation, stance):
    return {int(candidate.doc_id) for candidate in candidates(accusation) if candidate.stance == stance}


def test_the_guilty_are_accused_and_the_same_reply_after_another_prompt_is_related():
    accusation = accuse()
    assert accusation.answer == "these documents"
    assert (rows(accusation, "accused"), rows(accusation, "related")) == (GUILTY, ALIKE)


def test_the_expected_innocents_are_what_the_probabilities_leave():
    accusation = accuse()
    stated = [it.probability for it in candidates(accusation) if it.stance == "accused"]
    assert max(stated) == pytest.approx(accusation.probability) and accusation.probability < 1
    assert accusation.expected_innocent == pytest.approx(len(stated) - sum(stated))


def test_unread_documents_come_last_with_no_probability_however_well_they_screened():
    *read, promising, opposing = candidates(accuse())
    assert (promising.doc_id, promising.stance, promising.probability) == ("promising", None, None)
    assert (opposing.doc_id, opposing.stance) == ("opposing", "opposing")
    assert [it.score for it in read] == sorted((it.score for it in read), reverse=True)


def test_a_document_that_was_not_trained_on_is_never_accused():
    accusation = accuse(late={0, 1}, untrained={2})
    assert (rows(accusation, "accused"), rows(accusation, "upcoming")) == (GUILTY - {0, 1, 2}, {0, 1})
    assert not any(it.probability for it in candidates(accusation) if it.doc_id in ("0", "1", "2"))
    assert not accusation.is_mostly_upcoming and accuse(late=GUILTY).is_mostly_upcoming


@pytest.mark.parametrize(
    ("situation", "answer"),
    [
        ({"guilty": 0}, "no document here"),
        ({"guilty": 0, "verdict": "undetermined"}, "cannot tell"),
        ({"guilty": 0, "is_drawn": True}, "cannot tell"),
        ({"guilty": 0, "examples": 1}, "cannot tell"),
        ({"guilty": 0, "narrow_above": 0.0}, "cannot tell"),
        ({"verdict": "inherited"}, "no document here"),
        ({"verdict": "set-up"}, "no document here"),
        ({"verdict": "not reproduced"}, "cannot tell"),
        ({"reference": 19}, "cannot tell"),
        ({"accuse_above": 1.0}, "cannot tell"),
        ({"examples": 1, "accuse_above_with_one_example": 1.0}, "cannot tell"),
    ],
    ids=str,
)
def test_nothing_is_accused_under_any_other_answer(situation, answer):
    accusation = accuse(**situation)
    assert accusation.answer == answer and not rows(accusation, "accused")


def test_leaders_that_may_be_the_cause_are_not_called_related():
    assert rows(accuse(accuse_above=1.0), "related") == ALIKE
    assert rows(accuse(guilty=0), "related") == set(range(20))


def test_a_cut_that_runs_on_into_the_look_alikes_is_taken_back(monkeypatch):
    doubtful = np.repeat([1.0, 0.7, 0.1], [20, 30, 90])
    monkeypatch.setattr("attribution.ranking.combination.membership", lambda *_: doubtful)
    accused = rows(accuse(), "accused")
    assert accused >= GUILTY and len(accused & ALIKE) <= 2


def test_accused_documents_with_two_kinds_of_prompt_are_two_causes(monkeypatch):
    both = np.repeat([1.0, 0.0], [50, 90])
    monkeypatch.setattr("attribution.ranking.combination.membership", lambda *_: both)
    assert [set(map(int, cause.doc_ids)) for cause in accuse().causes({}, [])] == [GUILTY, ALIKE]
