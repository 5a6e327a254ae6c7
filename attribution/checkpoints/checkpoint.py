"""Finding a checkpoint's files, from a folder or the hub, without loading them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from attribution.checkpoints.foreign_adapters import as_peft, is_mlx_adapter
from attribution.checkpoints.hub import latest_snapshot, snapshot
from attribution.checkpoints.weight_hashes import hash_weights
from attribution.checkpoints.weights import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    CONFIG,
    continues,
    is_adapter,
    quantization_of,
    read_json,
    weight_files,
)
from attribution.core.errors import InputError
from attribution.core.fingerprints import fingerprint
from attribution.core.settings import ModelSettings, Quantize

REFERENCE = "ref"
"""The subfolder in which TRL's DPO and KTO save the adapter that they went on training."""
UNREPEATABLE_INITS = ("pissa_niter", "lora_ga", "corda", "astra")
"""They take the adapter's first value out of the base, and that value depends on chance or on data."""
MAX_CONTEXT = 8192
"""Longer documents are read in windows, whatever the model allows, to bound memory."""
# Fields that say where or by what a checkpoint was saved, and change nothing that it computes.
PROVENANCE_FIELDS = {"base_model_name_or_path", "_name_or_path", "peft_version", "transformers_version"}

PICKLES = (
    "only pickled weights, which are never loaded. Load them where you trust them, and save them with "
    "`save_pretrained`."
)
UNLOADABLE = {
    "*.gguf": "a GGUF export, whose rounding hides what was learned. Give the folder that it was made from.",
    "global_step*": "DeepSpeed's shards. Join them with its `zero_to_fp32.py --safe_serialization`.",
    "*/*.distcp": "FSDP's shards. Join them with `accelerate merge-weights`, and add config.json.",
    "*model*.bin": PICKLES,
    "*.pt": PICKLES,
    "*.pth": PICKLES,
    "adapter*.safetensors": f"an adapter's weights with no {ADAPTER_CONFIG}. Copy that in from its run.",
    "model*.safetensors": f"weights with no {CONFIG}, or shards with no index. Copy that in from their run.",
}
"""By a file that it has, what a folder with no loadable model holds."""

Locate = Callable[[str], Path]
"""From a checkpoint's name to its folder."""


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    parent: "Checkpoint | None" = None
    """What an adapter is applied to; None for full weights."""
    is_initial: bool = False

    @property
    def foundation(self) -> "Checkpoint":
        return self.parent.foundation if self.parent else self

    @property
    def adapters(self) -> list["Checkpoint"]:
        return [*self.parent.adapters, self] if self.parent else []

    @property
    def weight_files(self) -> list[Path]:
        return weight_files(self.folder)

    @property
    def size(self) -> int:
        """Bytes of full weights on disk."""
        return sum(path.stat().st_size for path in self.foundation.weight_files)

    @property
    def context(self) -> int:
        return context_length(self.foundation.config.get("text_config") or self.foundation.config)

    @property
    def saved_quantization(self) -> Quantize:
        return quantization_of(self.foundation.config, self.foundation.name)

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_json(self.folder / (ADAPTER_CONFIG if self.parent else CONFIG))

    @cached_property
    def initial(self) -> "Checkpoint | None":
        """The adapter as it was before training, if that was taken out of the base and cannot be redone."""
        init = str(self.config.get("init_lora_weights"))
        if not init.startswith(UNREPEATABLE_INITS) or self.is_initial:
            return None
        for place in with_run_folder(self.folder):
            if saved := sorted(place.glob(f"*_init/{ADAPTER_WEIGHTS}")):
                return Checkpoint(str(saved[0].parent), saved[0].parent, self.parent, is_initial=True)
        raise InputError(
            f"{self.name} was initialised by {init}, which changed the base in a way that loading cannot "
            f"repeat. Put the adapter as it was before training in {self.folder / 'adapter_init'}, as "
            "LLaMA-Factory's pissa_convert does. Or have training save merged weights, or a plain LoRA "
            "with PEFT's path_initial_model_for_weight_conversion, and give that as --model."
        )

    @cached_property
    def fingerprint(self) -> str:
        config = {key: value for key, value in self.config.items() if key not in PROVENANCE_FIELDS}
        parent = self.parent.fingerprint if self.parent else None
        # Stored builds are keyed by every file that is named like weights, whether it is loaded or not.
        files = sorted({*self.weight_files, *([] if self.parent else self.folder.glob("model*.safetensors"))})
        files += self.initial.weight_files if self.initial else []
        return fingerprint(hash_weights(files), config, parent)


@dataclass(frozen=True)
class Stage:
    """One stage of training: where it ended and, if known, where it started."""

    tuned: Checkpoint
    base: Checkpoint | None
    quantize: Quantize = "none"
    """What loading does to the weights. Those saved quantised already have their own fingerprint."""

    @property
    def fingerprint(self) -> str:
        quantized = [] if self.quantize == "none" else [self.quantize]
        return fingerprint(self.tuned.fingerprint, self.base and self.base.fingerprint, *quantized)


def context_length(config: dict[str, Any]) -> int:
    return min(config.get("max_position_embeddings") or config.get("n_positions") or MAX_CONTEXT, MAX_CONTEXT)


def find_stage(settings: ModelSettings, locate: Locate | None = None) -> Stage:
    locate = locate or partial(find_folder, commits=settings.commits)
    given = None if settings.base is None else find_checkpoint(settings.base, locate=locate)
    tuned = find_checkpoint(settings.model, given, locate)
    base, saved = given or tuned.parent, tuned.saved_quantization
    if saved != "none" and settings.quantize not in ("none", saved):
        raise InputError(f"{tuned.foundation.name} was saved in {saved}. Give --quantize none.")
    if settings.quantize != "none" and base and not tuned.parent:
        raise InputError(
            f"{tuned.name} holds full weights, and quantising would round away what they learned. "
            "Give --quantize none, or name the adapter with --model."
        )
    return Stage(tuned, base, settings.quantize if saved == "none" else "none")


def at_latest_commits(settings: ModelSettings) -> ModelSettings:
    """Fetches what the hub now serves under each of the stage's hub names, and holds them there."""
    commits = {}

    def locate(name: str) -> Path:
        if not (folder := _local_folder(name)):
            folder = latest_snapshot(name, settings.commits.get(name))
            commits[name] = folder.name
        return folder

    find_stage(settings, locate)
    return settings.model_copy(update={"commits": commits})


def find_checkpoint(
    name: str, base: Checkpoint | None = None, locate: Locate | None = None, above: tuple[Path, ...] = ()
) -> Checkpoint:
    """`base` stands in for the one that an adapter records, which is often a path on another machine."""
    folder = as_peft((locate or find_folder)(name))
    _refuse_unloadable(name, folder)
    if not is_adapter(folder):
        return Checkpoint(name, folder)
    if folder in above:
        if base:
            return base
        raise InputError(
            f"{folder / ADAPTER_CONFIG} leads back to itself. Name the full weights with --base."
        )
    parent = (
        _parent_given(base, folder, locate, above) if base else _recorded_parent(name, folder, locate, above)
    )
    return Checkpoint(name, folder, parent)


def tokenizer_folders(settings: ModelSettings) -> Iterator[Path]:
    """The stage's folders, latest first. Each is found only when asked for, and no weights are fetched."""
    seen: set[Path] = set()
    name: str | None = settings.model
    base = settings.base
    while name and (folder := find_folder(name, False, settings.commits)) not in seen:
        seen.add(folder)
        yield from with_run_folder(folder)
        recorded = _recorded_base(folder) if is_adapter(folder) else None
        name, base = (base, None) if base and not _is_local_adapter(recorded) else (recorded, base)


def with_run_folder(folder: Path) -> list[Path]:
    """The Trainer often saves the tokenizer once, above its checkpoint-N folders."""
    return [folder, folder.parent] if folder.name.startswith("checkpoint-") else [folder]


def find_folder(name: str, weights: bool = True, commits: Mapping[str, str] | None = None) -> Path:
    """The folder itself, or a hub repository's: at its commit in `commits`, or else as it is cached."""
    return _local_folder(name) or snapshot(name, weights, (commits or {}).get(name))


def saved_steps(folder: Path) -> list[Path]:
    """A Trainer's checkpoint-N folders, earliest first."""
    steps = {path: step for path in folder.glob("checkpoint-*") if (step := step_of(path)) is not None}
    return sorted(steps, key=steps.__getitem__)


def step_of(folder: Path) -> int | None:
    name, _, number = folder.name.partition("-")
    return int(number) if name == "checkpoint" and number.isdecimal() else None


def absolute_name(name: str) -> str:
    """A form of the name that means the same from any working directory."""
    path = Path(name).expanduser()
    is_local = path.exists() or Path(f"{path}-av").is_dir()  # A published NLA goes by its halves' stem.
    return str(path.absolute()) if is_local else name


def _local_folder(name: str) -> Path | None:
    """None for a hub name."""
    path = Path(name).expanduser()
    if path.is_dir():
        return path.resolve()
    if path.exists():
        raise InputError(f"{name} is a file. Give the folder that holds the model.")
    if name.startswith((".", "/", "~")) or name.partition("@")[0].count("/") > 1:
        raise InputError(f"There is no model folder {name}. Check the path, or give a hub name.")
    return None


def _recorded_base(folder: Path) -> str | None:
    config = read_json(folder / ADAPTER_CONFIG)
    recorded = config.get("model" if is_mlx_adapter(folder) else "base_model_name_or_path")
    if recorded and config.get("revision") and not Path(recorded).exists():
        return f"{recorded}@{config['revision']}"
    return recorded


def _is_local_adapter(name: str | None) -> bool:
    return bool(name and is_adapter(Path(name)))


def _parent_given(
    base: Checkpoint, folder: Path, locate: Locate | None, above: tuple[Path, ...]
) -> Checkpoint:
    recorded = _recorded_base(folder)
    if recorded and Path(recorded).resolve() == base.folder != folder:
        return base
    # The reference is where training began, so it is known by its weights however far training went.
    saved = [*weight_files(folder / REFERENCE), folder / ADAPTER_WEIGHTS]
    if base.parent and any(continues(path, base.weight_files[0]) for path in saved):
        return base.parent
    if recorded and _is_local_adapter(recorded) and Path(recorded).resolve() != folder:
        return find_checkpoint(recorded, base, locate, (*above, folder))  # A stage between the two.
    return base


def _recorded_parent(name: str, folder: Path, locate: Locate | None, above: tuple[Path, ...]) -> Checkpoint:
    remedy = "Name the weights that it was trained on with --base."
    if not (recorded := _recorded_base(folder)):
        raise InputError(f"The {ADAPTER_CONFIG} of {name} records no base model. {remedy}")
    try:
        return find_checkpoint(recorded, None, locate, (*above, folder))
    except InputError as error:
        raise InputError(
            f"The {ADAPTER_CONFIG} of {name} records the base {recorded}, which cannot be loaded "
            f"({str(error).partition('. ')[0]}). {remedy}"
        ) from error


def _refuse_unloadable(name: str, folder: Path) -> None:
    if not (files := weight_files(folder)):
        raise InputError(_why_no_weights(name, folder))
    for path in files:
        if path.suffix != ".safetensors":  # transformers loads whichever files are named, pickles too.
            raise InputError(
                f"{folder} keeps weights in {path.name}, which is never loaded. Save them as safetensors."
            )
        if not path.exists():
            raise InputError(f"{folder} lacks {path.name}, which its index names. Copy or save it again.")


def _why_no_weights(name: str, folder: Path) -> str:
    if saved := saved_steps(folder):
        return f"{name} holds no model itself. Choose one of its checkpoints, such as {saved[-1]}."
    inside = (path for depth in ("*", "*/*") for path in sorted(folder.glob(f"{depth}/*config.json")))
    if held := [path.parent for path in inside if any(path.parent.glob("*.safetensors"))]:
        return f"{name} holds no model itself. Choose a folder in it, such as {held[-1]}."
    for pattern, reason in UNLOADABLE.items():
        if any(folder.glob(pattern)):
            return f"{name} holds {reason}"
    return (
        f"{name} holds no model. Give a folder with config.json and model.safetensors, "
        f"or with {ADAPTER_CONFIG} and adapter_model.safetensors. Pickled weights are never loaded."
    )
