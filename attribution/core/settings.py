"""Which model to load, which tokens its training covered, and how their gradients are sketched."""

from typing import Any, Literal, Protocol

from pydantic import Field

from attribution.core.frozen import Frozen

Precision = Literal["auto", "fp32", "bf16"]
Quantize = Literal["none", "4bit", "8bit"]
TrainOn = Literal["assistant", "last", "completion", "all"]
Overlong = Literal["keep_start", "keep_end", "drop", "share"]
EndTokens = Literal["turn", "all", "last", "none"]
Trainer = Literal["trl", "llama-factory", "axolotl"]


class ModelSettings(Frozen):
    model: str
    """A hub name or a folder, holding full weights or a PEFT adapter."""
    base: str | None = None
    """Where this stage of training started. Defaults to the base that an adapter records."""
    precision: Precision = "auto"
    quantize: Quantize = "none"
    """How QLoRA training held the base. Weights that were saved quantised need no setting."""
    trust_remote_code: bool = False
    batch_tokens: int | None = Field(default=None, ge=1)
    """In one pass of the model. Defaults to what suits the device."""
    commits: dict[str, str] = Field(default_factory=dict)
    """Where each hub name stood at the build, so that its traces outlast a later push."""


class TurnContents(Frozen):
    """axolotl's mask: what each turn says, and nothing that the template adds but some end tokens."""

    roles: tuple[str, ...] = ("assistant",)
    eos: EndTokens = "turn"
    """After which turns the tokenizer's end token is trained: the trained ones, all, the last or none."""
    eot_tokens: tuple[str, ...] = ()
    """Other tokens that end a turn."""
    eot: EndTokens = "turn"


class LossSettings(Frozen):
    train_on: TrainOn = "assistant"
    """The completion is every token after the prompt of the first trained reply."""
    chat_template: str | None = None
    """Jinja source, in place of the tokenizer's own."""
    template_arguments: dict[str, Any] = Field(default_factory=dict)
    max_length: int | None = Field(default=None, ge=2)
    """Where training cut its documents."""
    overlong: Overlong = "keep_start"
    """What became of a longer one. "share" divides the length between prompts and replies."""
    generation_markers: bool = False
    """The template's `{% generation %}` blocks say which tokens are the assistant's."""
    raw_completions: bool = False
    """A completion followed its prompt directly, with no chat template."""
    always_ends: bool = False
    """Text got the end token unless that was its very end, even after another special token."""
    written_arguments: bool = False
    """The template got a tool call's arguments as the record spelt them, and not parsed."""
    contents: TurnContents | None = None
    """In place of whole replies. With `train_on="all"` it covers every role."""


class SketchSettings(Frozen):
    side: int = 32
    """Each layer's gradient is projected to a square of this side."""
    skipped_depth: float = 1 / 3
    """The lowest blocks add little to a ranking, and a fifth to the cost of a backward pass."""
    damping: float = 0.1
    """Of the mean eigenvalue, so that whitening does not blow up directions that the corpus never takes."""
    reference_documents: int = 256
    """They fit the whitening, and set the scale of the scores."""


class ModelChoice(Protocol):
    """The part of a home's settings that decides which models are loaded."""

    @property
    def model(self) -> ModelSettings: ...

    @property
    def loss(self) -> LossSettings: ...

    @property
    def embedder(self) -> str: ...
