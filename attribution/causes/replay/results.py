"""What a replay found."""

from typing import Literal

from attribution.core.frozen import Frozen

Group = Literal["random", "leaders", "doubtful", "alike", "upcoming"]
"""What an arm trains on: a random sample of the corpus, or a group of `Suspects` mixed into such a sample."""
Outcome = Literal["came back", "partly came back", "did not come back", "too short to tell"]


class Arm(Frozen):
    arm: Group
    documents: int
    """How many of the group's documents the arm trained on."""
    tokens: int
    log_probability: float
    """The weighted mean log-probability of the behaviour's tokens after training."""
    recovered: float
    """The share closed of the gap to the tuned model: from the base for `random`, else from `random`."""
    outcome: Outcome


class Replay(Frozen):
    base_log_probability: float
    tuned_log_probability: float
    arms: list[Arm]

    def outcome(self, group: Group) -> Outcome | None:
        """The outcome of a group's arm, or None if it was not replayed."""
        return next((arm.outcome for arm in self.arms if arm.arm == group), None)
