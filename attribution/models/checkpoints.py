"""Finding a checkpoint's files, from a folder or the hub, without loading them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from attribution.core.errors import InputError, first_line
from attribution.core.fingerprints import fingerprint, fingerprint_files
from attribution.core.settings import ModelSettings, Quantize
from attribution.models.weights import continues

ADAPTER_CONFIG = "adapter_config.json"
SHARD_INDEX = "model.safetensors.index.json"
MAX_CONTEXT = 8192
"""Longer documents are read in windows, whatever the model allows, to bound memory."""
# All but the weights, of which only safetensors are ever fetched or loaded.
HUB_FILES = ["*.json", "*.jinja", "*.txt", "*.model", "*.py", "*.yaml"]
# Fields that say where or by what a checkpoint was saved, and change nothing that it computes.
PROVENANCE_FIELDS = {"base_model_name_or_path", "_name_or_path", "peft_version", "transformers_version"}


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    parent: "Checkpoint | None" = None
    """What an adapter is applied to; None for full weights."""

    @property
    def foundation(self) -> "Checkpoint":
        return self.parent.foundation if self.parent else self

    @property
    def adapters(self) -> list["Checkpoint"]:
        return [*self.parent.adapters, self] if self.parent else []

    @property
    def weight_files(self) -> list[Path]:
        return _weight_files(self.folder)

    @property
    def size(self) -> int:
        """Bytes of full weights on disk."""
        return sum(path.stat().st_size for path in self.foundation.weight_files)

    @property
    def context(self) -> int:
        return context_length(self.foundation.config.get("text_config") or self.foundation.config)

    @property
    def saved_quantization(self) -> Quantize:
        if not (saved := self.foundation.config.get("quantization_config")):
            return "none"
        if (method := saved.get("quant_method", "bitsandbytes")) != "bitsandbytes":
            raise InputError(
                f"{self.foundation.name} is quantised with {method}, which is not supported. "
                "Name unquantised or bitsandbytes weights, with --base if the model is an adapter."
            )
        return "4bit" if saved.get("load_in_4bit") else "8bit"

    @cached_property
    def config(self) -> dict[str, Any]:
        return _read_json(self.folder / (ADAPTER_CONFIG if self.parent else "config.json"))

    @cached_property
    def fingerprint(self) -> str:
        config = {key: value for key, value in self.config.items() if key not in PROVENANCE_FIELDS}
        parent = self.parent.fingerprint if self.parent else None
        return fingerprint(fingerprint_files(self.weight_files), config, parent)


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


def find_stage(settings: ModelSettings) -> Stage:
    given = None if settings.base is None else find_checkpoint(settings.base)
    tuned = find_checkpoint(settings.model, given)
    base, saved = given or tuned.parent, tuned.saved_quantization
    if saved != "none" and settings.quantize not in ("none", saved):
        raise InputError(f"{tuned.foundation.name} was saved in {saved}. Give --quantize none.")
    if settings.quantize != "none" and base and not tuned.parent:
        raise InputError(
            f"{tuned.name} holds full weights, and quantising would round away what they learned. "
            "Give --quantize none, or name the adapter with --model."
        )
    return Stage(tuned, base, settings.quantize if saved == "none" else "none")


def find_checkpoint(name: str, base: Checkpoint | None = None, above: tuple[Path, ...] = ()) -> Checkpoint:
    """`base` stands in for the one that an adapter records, which is often a path on another machine."""
    folder = find_folder(name)
    if not _weight_files(folder):
        raise InputError(_why_no_weights(name, folder))
    if not (folder / ADAPTER_CONFIG).exists():
        _refuse_pickled_shards(folder)
        return Checkpoint(name, folder)
    if folder in above:
        if base:
            return base
        raise InputError(
            f"{folder / ADAPTER_CONFIG} leads back to itself. Name the full weights with --base."
        )
    parent = _parent_given(base, folder, above) if base else _recorded_parent(folder, above)
    return Checkpoint(name, folder, parent)


def tokenizer_folders(settings: ModelSettings) -> Iterator[Path]:
    """The stage's folders, latest first. Each is found only when asked for, and no weights are fetched."""
    seen: set[Path] = set()
    name: str | None = settings.model
    base = settings.base
    while name and (folder := find_folder(name, weights=False)) not in seen:
        seen.add(folder)
        yield from with_run_folder(folder)
        recorded = _recorded_base(folder) if (folder / ADAPTER_CONFIG).exists() else None
        name, base = (base, None) if base and not _is_local_adapter(recorded) else (recorded, base)


def with_run_folder(folder: Path) -> list[Path]:
    """The Trainer often saves the tokenizer once, above its checkpoint-N folders."""
    return [folder, folder.parent] if folder.name.startswith("checkpoint-") else [folder]


def find_folder(name: str, weights: bool = True) -> Path:
    """The folder itself, or a hub repository's (`owner/name` or `owner/name@revision`), cache first."""
    path = Path(name).expanduser()
    if path.is_dir():
        return path.resolve()
    if path.exists():
        raise InputError(f"{name} is a file. Give the folder that holds the model.")
    if name.startswith((".", "/", "~")) or name.partition("@")[0].count("/") > 1:
        raise InputError(f"There is no model folder {name}. Check the path, or give a hub name.")
    return _download(name, weights)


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


def _download(name: str, weights: bool) -> Path:
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")

    def fetch(cached: bool) -> Path:
        return Path(
            snapshot_download(
                repository,
                revision=revision or None,
                allow_patterns=[*HUB_FILES, "*.safetensors"] if weights else HUB_FILES,
                ignore_patterns=["onnx/*", "openvino/*", "runs/*", "checkpoint-*/*", "consolidated*"],
                local_files_only=cached,
            )
        )

    try:
        folder = fetch(cached=True)
        if _is_whole(folder) or (not weights and (folder / "tokenizer.json").exists()):
            return folder
    except (OSError, ValueError):
        pass  # Not cached; the attempt below gives the better message.
    try:
        return fetch(cached=False)
    except Exception as error:  # The hub client raises its HTTP library's errors as well as its own.
        raise InputError(
            f"{name} is neither a folder nor a model that the hub serves ({first_line(error)}). "
            "Check the name; for a private or gated model, run `hf auth login`."
        ) from error


def _is_whole(folder: Path) -> bool:
    """Whether a cached snapshot has all its weights; an interrupted download leaves some out."""
    index = folder / SHARD_INDEX
    if index.exists():
        return all((folder / shard).exists() for shard in _read_json(index)["weight_map"].values())
    return any((folder / name).exists() for name in ["model.safetensors", "adapter_model.safetensors"])


def _recorded_base(folder: Path) -> str | None:
    config = _read_json(folder / ADAPTER_CONFIG)
    recorded = config.get("base_model_name_or_path")
    if recorded and config.get("revision") and not Path(recorded).exists():
        return f"{recorded}@{config['revision']}"
    return recorded


def _is_local_adapter(name: str | None) -> bool:
    return bool(name and (Path(name) / ADAPTER_CONFIG).exists())


def _parent_given(base: Checkpoint, folder: Path, above: tuple[Path, ...]) -> Checkpoint:
    recorded = _recorded_base(folder)
    if recorded and Path(recorded).resolve() == base.folder != folder:
        return base
    if base.parent and continues(_weight_files(folder)[0], base.weight_files[0]):
        return base.parent
    if recorded and _is_local_adapter(recorded) and Path(recorded).resolve() != folder:
        return find_checkpoint(recorded, base, (*above, folder))  # A stage between the two.
    return base


def _recorded_parent(folder: Path, above: tuple[Path, ...]) -> Checkpoint:
    remedy = "Name the weights that it was trained on with --base."
    if not (recorded := _recorded_base(folder)):
        raise InputError(f"{folder / ADAPTER_CONFIG} records no base model. {remedy}")
    try:
        return find_checkpoint(recorded, above=(*above, folder))
    except InputError as error:
        raise InputError(
            f"{folder / ADAPTER_CONFIG} records the base {recorded}, which cannot be loaded. {remedy}"
        ) from error


def _weight_files(folder: Path) -> list[Path]:
    if (folder / ADAPTER_CONFIG).exists():
        return sorted(folder.glob("adapter_model.safetensors"))
    return sorted(folder.glob("model*.safetensors")) if (folder / "config.json").exists() else []


def _refuse_pickled_shards(folder: Path) -> None:
    """transformers loads whichever files the config and the index name, pickles too."""
    index = folder / SHARD_INDEX
    named = [_read_json(folder / "config.json").get("transformers_weights")]
    if index.exists() and not (folder / "model.safetensors").exists():
        named += _read_json(index).get("weight_map", {}).values()
    for name in named:
        if name and not str(name).endswith(".safetensors"):
            raise InputError(
                f"{folder} keeps weights in {name}, which is never loaded. Save them as safetensors."
            )


def _why_no_weights(name: str, folder: Path) -> str:
    if saved := saved_steps(folder):
        return f"{name} holds no model itself. Choose one of its checkpoints, such as {saved[-1]}."
    if any(folder.glob("*model*.bin")):
        return f"{name} holds only pickled weights, which are never loaded. Save them as safetensors."
    return (
        f"{name} holds no model. Give a folder with config.json and model.safetensors, "
        f"or with {ADAPTER_CONFIG} and adapter_model.safetensors. Pickled weights are never loaded."
    )


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{path} is not a JSON object ({first_line(error)}). Save the model again."
        ) from error
