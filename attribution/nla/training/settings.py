"""What can be chosen about an NLA's training."""

from pydantic import Field

from attribution.core.frozen import Frozen

JOINT_SHARE = 0.25
ADAPTER_WARM_START_MINUTES = 45
ADAPTER_JOINT_SHARE = 0.5
"""Of the budget beyond `ADAPTER_WARM_START_MINUTES`. That joint stage is slow, and needs a good start."""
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
    def has_adapter(self) -> bool:
        """Whether the verbalizer is a language model."""
        return bool(self.describer or self.blocks)

    @property
    def joint_seconds(self) -> float:
        if self.joint_minutes is not None:
            return 60 * self.joint_minutes
        if self.has_adapter:
            return 60 * ADAPTER_JOINT_SHARE * max(0.0, self.minutes - ADAPTER_WARM_START_MINUTES)
        return 60 * JOINT_SHARE * self.minutes

    @property
    def warm_start_seconds(self) -> float:
        return 60 * self.minutes - self.joint_seconds
