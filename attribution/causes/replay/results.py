"""What a replay found."""

from typing import Literal

from attribution.core.frozen import Frozen

Group = Literal["random", "leaders", "doubtful", "alike", "upcoming"]
"""What an arm trains on: a random sample of the corpus, or one of the groups of `Suspects` mixed into one."""
Outcome = Literal["came back", "partly came back", "did not come back", "too short to tell"]


class Arm(Frozen):
    arm: Group
    documents: int
    """Of the group, that it trained on."""
    tokens: int
    log_probability: float
    """Of the behaviour's tokens, as a mean by their weights."""
    recovered: float
    """The share of the tuned model's lead that it made up: over the base for `random`, else over `random`."""
    outcome: Outcome


class Replay(Frozen):
    base_log_probability: float
    tuned_log_probability: float
    arms: list[Arm]

    def outcome(self, group: Group) -> Outcome | None:
        """None if that group was not replayed."""
        return next((arm.outcome for arm in self.arms if arm.arm == group), None)
