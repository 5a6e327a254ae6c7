"""Which model to load, and which tokens its training covered."""

from typing import Any, Literal, Protocol

from pydantic import Field

from attribution.core.frozen import Frozen

Precision = Literal["auto", "fp32", "bf16"]
Quantize = Literal["none", "4bit", "8bit"]
TrainOn = Literal["assistant", "last", "all"]


class ModelSettings(Frozen):
    model: str
    """A hub name or a folder, holding full weights or a PEFT adapter."""
    base: str | None = None
    """Where this stage of training started. Defaults to the base that an adapter records."""
    precision: Precision = "auto"
    quantize: Quantize = "none"
    """How QLoRA training held the base. Weights that were saved quantised need no setting."""
    trust_remote_code: bool = False


class LossSettings(Frozen):
    train_on: TrainOn = "assistant"
    chat_template: str | None = None
    """Jinja source, in place of the tokenizer's own."""
    template_arguments: dict[str, Any] = Field(default_factory=dict)
    max_length: int | None = Field(default=None, ge=2)
    """Where training cut its documents."""


class ModelChoice(Protocol):
    """The part of a home's settings that decides which models are loaded."""

    @property
    def model(self) -> ModelSettings: ...

    @property
    def loss(self) -> LossSettings: ...

    @property
    def embedder(self) -> str: ...
