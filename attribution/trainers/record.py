"""The seam between what a trainer left on disk and the settings that repeat its training."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from attribution.core.settings import Quantize, Trainer


@dataclass(frozen=True)
class TrainerRecord:
    """What a trainer's files say of a run. Whatever they leave unsaid is absent, never guessed."""

    name: str
    """As users know it, such as "TRL's SFTTrainer"."""
    source: Path
    trainer: Trainer | None = None
    """Whose rules for reading a row apply."""
    loss: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `LossSettings`."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """As in `ReadOptions`."""
    base: str | None = None
    """The checkpoint that training started from, where an adapter's own record of it would not do."""
    quantize: Quantize | None = None
    method: str | None = None
    """Such as sft, dpo or kto."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The recipe, under the names that TRL's configurations and `TrainingArguments` use."""
    notices: tuple[str, ...] = ()
    """Recorded options that changed what was trained, and that are not followed."""


@dataclass(frozen=True)
class RunFiles:
    """Where a trainer's record may lie, and what has already been read from there."""

    folders: tuple[Path, ...]
    """The model's own, then the run's if the model is one of its checkpoints."""
    arguments_file: Path | None = None
    arguments_class: str = ""
    """Such as trl.trainer.sft_config.SFTConfig, which tells the trainers apart."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    config_file: Path | None = None
    """A trainer's YAML that the user named."""
    first_row: Mapping[str, Any] = field(default_factory=dict)
    """Of the corpus, as it is in the file. Trainers tell the shape of the data from it."""
    load_tokenizer: Callable[[], Any] = lambda: None


class RecordReader(Protocol):
    def __call__(self, run: RunFiles) -> TrainerRecord | None:
        """The run's record, or None if another trainer made it."""
