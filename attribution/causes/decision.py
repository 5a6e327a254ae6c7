"""A run's answer, from the check, the suspects and the replay. docs/method.md has it as a table."""

from dataclasses import dataclass, field
from enum import Enum, auto

from attribution.behaviour.verdict import BLAMES_DATA, Check
from attribution.causes.marks import has_trait
from attribution.causes.replay.results import Replay
from attribution.causes.results import Answer
from attribution.causes.suspects import Documents, Suspects
from attribution.ranking.settings import RankingSettings


class Ground(Enum):
    """What an answer rests on."""

    NOT_THE_DATA = auto()
    NOT_REPRODUCED = auto()
    FEW_DOCUMENTS = auto()
    REPLAYED = auto()
    PARTLY_REPLAYED = auto()
    UNTESTED = auto()
    SPREAD = auto()
    ONLY_UPCOMING = auto()
    REPLAY_FAILED = auto()
    NOTHING_STANDS_OUT = auto()


ANSWERS: dict[Ground, Answer] = {
    Ground.NOT_THE_DATA: "no document here",
    Ground.REPLAYED: "these documents",
    Ground.PARTLY_REPLAYED: "these documents",
    Ground.UNTESTED: "these documents",
    Ground.SPREAD: "spread",
}


@dataclass(frozen=True)
class Decision:
    ground: Ground
    accused: Documents = field(default_factory=list)
    related: Documents = field(default_factory=list)
    """Documents that have the behaviour's mark but are not accused."""
    upcoming: Documents = field(default_factory=list)
    """Documents that would be accused, had the model been trained on them."""

    @property
    def answer(self) -> Answer:
        return ANSWERS.get(self.ground, "cannot tell")


def ruled_out(check: Check, reference_documents: int, settings: RankingSettings) -> Decision | None:
    """The decision, if no replay could change it."""
    if check.verdict == "not reproduced":
        return Decision(Ground.NOT_REPRODUCED)
    if check.verdict not in BLAMES_DATA:
        return Decision(Ground.NOT_THE_DATA)
    return Decision(Ground.FEW_DOCUMENTS) if reference_documents < settings.least_reference else None


def decide(suspects: Suspects, replay: Replay | None, is_whole: bool, settings: RankingSettings) -> Decision:
    """Decides the answer and the accused from the replay's outcomes, where `ruled_out` gave no decision.

    Args:
        replay: None if none was run.
        is_whole: Whether every document that the model was trained on was searched.
    """
    outcomes = {arm.arm: arm.outcome for arm in replay.arms} if replay else {}
    same_reply = suspects.alike + suspects.untriggered
    if outcomes.get("leaders") == "came back":
        accused, related = list(suspects.leaders), list(suspects.untriggered)
        if outcomes.get("doubtful") != "did not come back":
            accused += suspects.doubtful
        elif suspects.mark:
            related += [it for it in suspects.doubtful if has_trait(it.parts, suspects.mark)]
        if outcomes.get("alike") == "came back":
            return Decision(Ground.REPLAYED, accused + suspects.alike, related, suspects.upcoming)
        return Decision(Ground.REPLAYED, accused, suspects.alike + related, suspects.upcoming)
    if outcomes.get("doubtful") == "came back":
        return Decision(Ground.REPLAYED, suspects.leaders + suspects.doubtful, same_reply, suspects.upcoming)
    if outcomes.get("upcoming") == "came back":
        return Decision(Ground.ONLY_UPCOMING, upcoming=suspects.upcoming)
    if outcomes.get("random") == "came back" and not suspects.mark:
        return Decision(Ground.SPREAD if is_whole else Ground.NOTHING_STANDS_OUT)
    stand_out = suspects.mark or suspects.are_blank or suspects.median_score >= settings.stands_out_above
    # A partial replay counts only if everything was searched: unsearched documents may be the whole cause.
    if outcomes.get("leaders") == "partly came back" and stand_out and is_whole:
        return Decision(Ground.PARTLY_REPLAYED, suspects.leaders, same_reply, suspects.upcoming)
    if outcomes.get("leaders") in ("did not come back", "partly came back"):
        return Decision(Ground.REPLAY_FAILED, related=same_reply)
    if stand_out:
        return Decision(Ground.UNTESTED, suspects.leaders + suspects.doubtful, same_reply, suspects.upcoming)
    if len(suspects.upcoming) > len(suspects.leaders) and "upcoming" not in outcomes:
        return Decision(Ground.ONLY_UPCOMING)
    return Decision(Ground.NOTHING_STANDS_OUT)
