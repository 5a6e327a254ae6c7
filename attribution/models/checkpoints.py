"""Finding a checkpoint's files, from a folder or the hub, without loading them."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from attribution.errors import InputError, first_line
from attribution.fingerprints import fingerprint, fingerprint_files
from attribution.models.settings import ModelSettings

ADAPTER_CONFIG = "adapter_config.json"
MAX_CONTEXT = 8192
"""Longer documents are read in windows, whatever the model allows, to bound memory."""
# Pickled weights are never fetched, since they are never loaded.
HUB_FILES = ["*.safetensors", "*.json", "*.jinja", "*.txt", "*.model", "*.py", "*.yaml"]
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
    def context(self) -> int:
        return context_length(self.foundation.config.get("text_config") or self.foundation.config)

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

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.tuned.fingerprint, self.base and self.base.fingerprint)


def context_length(config: dict[str, Any]) -> int:
    return min(config.get("max_position_embeddings") or config.get("n_positions") or MAX_CONTEXT, MAX_CONTEXT)


def find_stage(settings: ModelSettings) -> Stage:
    if settings.base is None:
        tuned = find_checkpoint(settings.model)
        return Stage(tuned, tuned.parent)
    base = find_checkpoint(settings.base)
    # Full weights stand in for the base that an adapter records, which is often a path on another machine.
    return Stage(find_checkpoint(settings.model, parent=None if base.parent else base), base)


def find_checkpoint(name: str, parent: Checkpoint | None = None, above: tuple[Path, ...] = ()) -> Checkpoint:
    folder = find_folder(name)
    if not _weight_files(folder):
        raise InputError(_why_no_weights(name, folder))
    if not (folder / ADAPTER_CONFIG).exists():
        return Checkpoint(name, folder)
    if folder in above:
        raise InputError(
            f"{folder / ADAPTER_CONFIG} leads back to itself. Name the full weights with --base."
        )
    return Checkpoint(name, folder, parent or _recorded_parent(folder, above))


def find_folder(name: str) -> Path:
    """The folder itself, or a hub repository's (`owner/name` or `owner/name@revision`), cache first."""
    path = Path(name).expanduser()
    if path.is_dir():
        return path.resolve()
    if path.exists():
        raise InputError(f"{name} is a file. Give the folder that holds the model.")
    if name.startswith((".", "/", "~")) or name.partition("@")[0].count("/") > 1:
        raise InputError(f"There is no model folder {name}. Check the path, or give a hub name.")
    return _download(name)


def absolute_name(name: str) -> str:
    """A form of the name that means the same from any working directory."""
    path = Path(name).expanduser()
    return str(path.absolute()) if path.exists() else name


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")

    def fetch(cached: bool) -> Path:
        return Path(
            snapshot_download(
                repository,
                revision=revision or None,
                allow_patterns=HUB_FILES,
                ignore_patterns=["onnx/*", "openvino/*", "runs/*", "checkpoint-*/*", "consolidated*"],
                local_files_only=cached,
            )
        )

    try:
        if _is_whole(folder := fetch(cached=True)):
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
    index = folder / "model.safetensors.index.json"
    if index.exists():
        return all((folder / shard).exists() for shard in _read_json(index)["weight_map"].values())
    return any((folder / name).exists() for name in ["model.safetensors", "adapter_model.safetensors"])


def _recorded_parent(folder: Path, above: tuple[Path, ...]) -> Checkpoint:
    config = _read_json(folder / ADAPTER_CONFIG)
    remedy = "Name the weights that it was trained on with --base."
    if not (recorded := config.get("base_model_name_or_path")):
        raise InputError(f"{folder / ADAPTER_CONFIG} records no base model. {remedy}")
    if config.get("revision") and not Path(recorded).exists():
        recorded += f"@{config['revision']}"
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


def _why_no_weights(name: str, folder: Path) -> str:
    if saved := sorted(folder.glob("checkpoint-*"), key=lambda path: (len(path.name), path.name)):
        return f"{name} holds no model itself. Choose one of its checkpoints, such as {saved[-1]}."
    if any(folder.glob("*model*.bin")):
        return f"{name} holds only pickled weights, which are never loaded. Save them as safetensors."
    return (
        f"{name} holds no model. Give a folder with config.json and model.safetensors, "
        f"or with {ADAPTER_CONFIG} and adapter_model.safetensors."
    )


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{path} is not a JSON object ({first_line(error)}). Save the model again."
        ) from error
