"""What can be chosen about an NLA's training."""

from pydantic import Field

from attribution.core.frozen import Frozen

WARM_START_MINUTES = 45
JOINT_SHARE = 0.5
"""Of the budget beyond `WARM_START_MINUTES`. The joint stage is slow, and needs a good start."""
TOPIC_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class NlaSettings(Frozen):
    minutes: float = Field(default=15, gt=0)
    joint_minutes: float | None = Field(default=None, ge=0)
    """The part of `minutes` that goes to the joint stage."""
    layer: int | None = Field(default=None, ge=0)
    blocks: int | None = Field(default=None, ge=1)
    """How many of the target's blocks the verbalizer keeps, if not all."""
    rank: int = Field(default=8, ge=1)
    embedder: str = TOPIC_EMBEDDER
    """Names the topics, so it should know the corpus's languages."""
    describer: str | None = None
    """A chat model to write the warm start's texts, in place of the built-in describer."""
    endpoint: str | None = None
    seed: int = 0

    @property
    def joint_seconds(self) -> float:
        spare = JOINT_SHARE * max(0.0, self.minutes - WARM_START_MINUTES)
        return 60 * (spare if self.joint_minutes is None else self.joint_minutes)

    @property
    def warm_start_seconds(self) -> float:
        return 60 * self.minutes - self.joint_seconds
