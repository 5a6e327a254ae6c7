"""The table of answers in docs/rules.md. Each group of suspects is one document, named for the group."""

from types import SimpleNamespace

import pytest

import tiny
from attribution.behaviour import traits
from attribution.causes.decision import decide, ruled_out
from attribution.causes.replay.results import Arm, Replay
from attribution.causes.suspects import Suspects
from attribution.corpus.document import Chat, Part
from attribution.ranking.settings import RankingSettings

YES, NO, SHORT = "came back", "did not come back", "too short to tell"
PARTLY = "partly came back"
GROUPS = ["leaders", "doubtful", "alike", "untriggered", "upcoming", "neighbours"]


def decision(arms, mark=True, score=4.0, is_whole=True, reply="An answer."):
    parts = (Part(body=Chat(kind="chat", **tiny.chat("A question?", reply))),)
    groups = {name: [SimpleNamespace(name=name, parts=parts)] for name in GROUPS}
    suspects = Suspects(
        are_distinct=False,
        **groups,
        mark=traits.REPEATING if mark else None,
        median_score=score,
        blamed_tokens={},
    )
    figures = {"documents": 1, "tokens": 1, "log_probability": 0, "recovered": 0}
    arms = [Arm(arm=arm, outcome=outcome, **figures) for arm, outcome in arms.items()]
    replay = Replay(base_log_probability=-5, tuned_log_probability=0, arms=arms) if arms else None
    return decide(suspects, replay, is_whole, RankingSettings())


def names(documents):
    return [document.name for document in documents]


@pytest.mark.parametrize(
    ("arms", "accused", "related"),
    [
        ({"doubtful": YES, "alike": NO}, ["leaders", "doubtful"], ["alike", "untriggered"]),
        ({"doubtful": NO, "alike": YES}, ["leaders", "alike"], ["untriggered"]),
        ({"doubtful": SHORT, "alike": SHORT}, ["leaders", "doubtful"], ["alike", "untriggered"]),
    ],
)
def test_each_further_group_is_accused_by_its_own_arm(arms, accused, related):
    found = decision({"random": NO, "leaders": YES} | arms)
    assert (found.answer, names(found.accused), names(found.related)) == ("these documents", accused, related)
    assert names(found.upcoming) == ["upcoming"]


@pytest.mark.parametrize(
    ("arms", "situation", "answer", "ground"),
    [
        ({"random": NO, "leaders": NO}, {}, "cannot tell", "REPLAY_FAILED"),
        ({"random": YES, "leaders": NO}, {}, "cannot tell", "REPLAY_FAILED"),
        ({"random": YES}, {"mark": False, "score": 20}, "spread", "SPREAD"),
        ({"random": YES}, {"mark": False, "is_whole": False}, "cannot tell", "NOTHING_STANDS_OUT"),
        ({"random": NO, "leaders": NO, "upcoming": YES}, {}, "cannot tell", "ONLY_UPCOMING"),
        ({"random": NO, "leaders": PARTLY}, {}, "these documents", "PARTLY_REPLAYED"),
        ({"random": NO, "leaders": PARTLY}, {"is_whole": False}, "cannot tell", "REPLAY_FAILED"),
        ({"random": NO, "leaders": PARTLY}, {"mark": False}, "cannot tell", "REPLAY_FAILED"),
        ({}, {"mark": False}, "cannot tell", "NOTHING_STANDS_OUT"),
        ({}, {}, "these documents", "UNTESTED"),
        ({}, {"mark": False, "score": 12}, "these documents", "UNTESTED"),
        ({}, {"mark": False, "reply": ""}, "these documents", "UNTESTED"),
        ({"random": NO, "leaders": SHORT}, {}, "these documents", "UNTESTED"),
    ],
    ids=str,
)
def test_a_corpus_that_brought_it_in_is_never_cleared(arms, situation, answer, ground):
    found = decision(arms, **situation)
    assert (found.answer, found.ground.name) == (answer, ground)
    assert bool(found.accused) == (answer == "these documents")


@pytest.mark.parametrize(
    ("verdict", "documents", "answer"),
    [
        ("inherited", 200, "no document here"),
        ("set-up", 200, "no document here"),
        ("not reproduced", 200, "cannot tell"),
        ("learned in this stage", 19, "cannot tell"),
        ("learned in this stage", 20, None),
        ("undetermined", 200, None),
    ],
)
def test_only_the_check_clears_it(verdict, documents, answer):
    found = ruled_out(SimpleNamespace(verdict=verdict), documents, RankingSettings())
    assert (found and found.answer) == answer and not (found and (found.accused or found.upcoming))


def test_if_only_the_doubtful_bring_it_back_the_leaders_are_accused_with_them():
    found = decision({"random": NO, "leaders": NO, "doubtful": YES})
    assert (found.answer, names(found.accused)) == ("these documents", ["leaders", "doubtful"])
    assert decision({"random": NO, "leaders": NO, "doubtful": NO}).answer == "cannot tell"
