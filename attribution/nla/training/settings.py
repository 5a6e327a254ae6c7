"""What can be chosen about an NLA's training."""

from pydantic import Field

from attribution.core.frozen import Frozen

WARM_START_MINUTES, JOINT_SHARE = 60, 0.25
"""The joint stage is slow, and needs a good start, so it gets this share of the minutes beyond those."""


class NlaSettings(Frozen):
    minutes: float = Field(default=15, gt=0)
    joint_minutes: float | None = Field(default=None, ge=0)
    """The part of `minutes` that goes to the joint stage."""
    layer: int | None = Field(default=None, ge=0)
    rank: int = Field(default=16, ge=1)
    describer: str | None = None
    """A chat model to write the warm start's texts."""
    endpoint: str | None = None
    seed: int = 0

    @property
    def joint_seconds(self) -> float:
        if self.joint_minutes is not None:
            return 60 * self.joint_minutes
        return 60 * JOINT_SHARE * max(0.0, self.minutes - WARM_START_MINUTES)

    @property
    def warm_start_seconds(self) -> float:
        return 60 * self.minutes - self.joint_seconds
