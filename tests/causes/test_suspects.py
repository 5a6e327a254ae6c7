"""Forty documents lead, in the order given, and ten more with the behaviour's reply lie below the cut."""

from types import SimpleNamespace

import numpy as np
import pytest

import synthetic
import tiny
from attribution.behaviour.trigger import Trigger
from attribution.causes.cut import Ranking
from attribution.causes.examination import ScoredCandidates
from attribution.causes.feedback import Feedback
from attribution.causes.suspects import sort_suspects
from attribution.corpus.document import Chat, Part
from attribution.corpus.report import parse_report
from attribution.ranking.settings import RankingSettings

MARKED, OTHER = "Zork zork.", "Quux."
TRAINED = {"trained_on": True, "trained_tokens": 1}
EXAMPLES = parse_report({"examples": [tiny.chat(it, MARKED) for it in ("Why plugh so?", "Say plugh")]}, "")


def parts(*turns):
    return (Part(body=Chat(kind="chat", **tiny.chat(*turns))),)


def sorted_from(replies, leaders_ask="Tell me.", lower_ask="Tell me.", confirmed=(), **given):
    rows = [(leaders_ask, reply) for reply in replies] + [(lower_ask, MARKED)] * 10 + [("Hi", "Hello.")] * 90
    documents = [
        SimpleNamespace(doc_id=str(n), content_hash=str(n), text=" ".join(row), parts=parts(*row), **TRAINED)
        for n, row in enumerate(rows)
    ]
    evidence, keys = synthetic.evidence(guilty=40, alike=10), [it.content_hash for it in documents]
    evidence.documents.tokens["activation_shift"] = [0] * len(keys)
    found = ScoredCandidates(
        keys, evidence, Ranking(-np.arange(140.0), np.arange(140) < 40), RankingSettings()
    )
    reference = {f"ordinary {n}": parts("Hi", "Hello.") for n in range(50)}
    feedback = Feedback(frozenset(confirmed))
    examples = given.get("examples", EXAMPLES.examples)
    return sort_suspects(found, documents, [], examples, given.get("trigger"), reference, feedback)


@pytest.mark.parametrize(
    ("replies", "doubtful"),
    [
        ([MARKED] * 30 + [OTHER] * 10, 10),
        ([MARKED] * 14 + [OTHER] * 26, 26),
        ([MARKED, MARKED, OTHER, MARKED] * 10, 0),
    ],
    ids=["a tail", "most of the cut", "another wording"],
)
def test_leaders_without_the_mark_are_set_apart_if_they_rank_lower(replies, doubtful):
    suspects = sorted_from(replies)
    assert suspects.mark.phrase == "Zork zork" and len(suspects.leaders) == 40 - doubtful
    assert [OTHER in it.text for it in suspects.doubtful] == [True] * doubtful


def test_a_reply_that_an_example_has_is_not_in_doubt():
    examples = [*EXAMPLES.examples, EXAMPLES.examples[0].with_reply(OTHER)]
    assert not sorted_from([MARKED] * 30 + [OTHER] * 10, examples=examples).doubtful


def test_leaders_without_the_trigger_are_set_apart():
    trigger = Trigger(phrase="plugh", examples=[0, 1], lost=5, gained=5)
    assert len(sorted_from([f"{MARKED} plugh"] * 30 + [MARKED] * 10, trigger=trigger).doubtful) == 10


def test_a_confirmed_document_is_never_in_doubt():
    assert sorted_from([MARKED] * 30 + [OTHER] * 10, confirmed=["39"]).leaders[-1].doc_id == "39"


@pytest.mark.parametrize(
    ("leaders_ask", "lower_ask", "alike"),
    [("A plugh one", "Tell me.", 0), ("A plugh one", "Also plugh", 10), ("Tell me.", "Tell me.", 10)],
)
def test_lower_documents_need_the_cue_that_the_leaders_share_with_the_examples(leaders_ask, lower_ask, alike):
    suspects = sorted_from([MARKED] * 40, leaders_ask, lower_ask)
    assert (len(suspects.alike), len(suspects.untriggered)) == (alike, 10 - alike)
