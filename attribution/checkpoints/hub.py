"""A hub repository's files, as a folder in the hub's cache."""

import logging
import re
from contextlib import suppress
from pathlib import Path

from attribution.checkpoints.weights import CONFIG, is_whole, quantization_of, read_json
from attribution.core.errors import InputError, first_line

logger = logging.getLogger(__name__)

WEIGHT_FILES = ["*.safetensors"]
"""No other kind is ever fetched or loaded."""
MODEL_FILES = ["*.json", "*.jinja", "*.txt", "*.model", "*.py", "*.yaml"]
TRAINER_FILES = ["training_args.bin", "README.md", "*.yml", "debug.log", "Modelfile"]
"""They say how a model was trained. A cached copy that lacks them still loads."""
IGNORED_FILES = ["onnx/*", "openvino/*", "runs/*", "checkpoint-*/*", "consolidated*"]
PATIENCE_SECONDS = 10
"""For a hub that does not answer, before the cached copy is used."""


def snapshot(name: str, weights: bool = True, commit: str | None = None) -> Path:
    """`owner/name` or `owner/name@revision`, at `commit` if one is given. Asks the hub only if not cached."""
    repository, _, revision = name.partition("@")
    with suppress(OSError, ValueError):  # Not cached; the attempt below gives the better message.
        folder = _cached(repository, commit or revision, weights)
        if is_whole(folder) or (not weights and (folder / "tokenizer.json").exists()):
            return folder
    try:
        return _download(repository, commit or revision, weights)
    except InputError:
        raise
    except Exception as error:  # The hub client raises its HTTP library's errors as well as its own.
        if commit:
            raise InputError(
                f"{name} was indexed at commit {commit}, which is neither cached nor served by the hub "
                f"({first_line(error)}). Run `attribution index` to take its latest."
            ) from error
        raise InputError(
            f"{name} is neither a folder nor a model that the hub serves ({first_line(error)}). "
            "Check the name; for a private or gated model, run `hf auth login`."
        ) from error


def latest_snapshot(name: str, known: str | None = None) -> Path:
    """What the hub serves now. If it cannot be asked, the `known` commit, or else the cached one."""
    from huggingface_hub.errors import OfflineModeIsEnabled

    repository, _, revision = name.partition("@")
    if re.fullmatch(r"[0-9a-f]{40}", revision):
        return snapshot(name)
    try:
        return _download(repository, revision, weights=True, timeout=PATIENCE_SECONDS)
    except InputError:
        raise
    except Exception as error:
        folder = snapshot(name, commit=known)
        if not isinstance(error, OfflineModeIsEnabled):
            logger.warning(
                "The hub could not be asked for a newer %s (%s), so its cached commit %s is used.",
                *(name, first_line(error), folder.name[:7]),
            )
        return folder


def _cached(repository: str, revision: str | None, weights: bool) -> Path:
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(
            repository,
            revision=revision or None,
            allow_patterns=MODEL_FILES + WEIGHT_FILES * weights,
            ignore_patterns=IGNORED_FILES,
            local_files_only=True,
        )
    )


def _download(repository: str, revision: str | None, weights: bool, timeout: float | None = None) -> Path:
    """File by file, as transformers does: some mirrors lack the listing that `snapshot_download` asks for."""
    from huggingface_hub import HfApi, hf_hub_download
    from huggingface_hub.utils import filter_repo_objects

    info = HfApi().model_info(repository, revision=revision or None, timeout=timeout)
    wanted = filter_repo_objects(
        [file.rfilename for file in info.siblings or []],
        allow_patterns=MODEL_FILES + TRAINER_FILES + WEIGHT_FILES * weights,
        ignore_patterns=IGNORED_FILES,
    )
    # The files by which a cached copy counts as whole come last.
    names = sorted(wanted, key=lambda name: (name.endswith(".safetensors"), name == "tokenizer.json"))
    if not names:
        raise FileNotFoundError("it holds none of a model's files")
    if weights and CONFIG in names:  # Before gigabytes that could not be loaded.
        quantization_of(read_json(Path(hf_hub_download(repository, CONFIG, revision=info.sha))), repository)
    for name in names:
        hf_hub_download(repository, name, revision=info.sha)
    # Only now by name, which moves the cache's pointer: it must not lead to half a download.
    hf_hub_download(repository, names[0], revision=revision or None)
    return _cached(repository, info.sha, weights)
