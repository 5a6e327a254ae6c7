"""Which files of a folder hold its weights, and reading a few tensors or only their names."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from attribution.core.errors import InputError, first_line
from attribution.core.settings import Quantize

CONFIG, WEIGHTS, SHARD_INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"


def is_adapter(folder: Path) -> bool:
    """Merging an adapter can leave its config beside the full weights."""
    return (folder / ADAPTER_CONFIG).exists() and (
        any(folder.glob("adapter_model.*")) or not _full_weight_files(folder)
    )


def weight_files(folder: Path) -> list[Path]:
    """Those that transformers or PEFT would load. Shards that an index names may be missing, or pickles."""
    return list(folder.glob(ADAPTER_WEIGHTS)) if is_adapter(folder) else _full_weight_files(folder)


def is_whole(folder: Path) -> bool:
    """Whether all the weights are there; an interrupted download leaves some out."""
    files = weight_files(folder) or list(folder.glob(WEIGHTS))
    return bool(files) and all(path.exists() for path in files)


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{path} is not a JSON object ({first_line(error)}). Save the model again."
        ) from error


def quantization_of(config: dict[str, Any], name: str) -> Quantize:
    """How a model's weights were saved, by its config. Any quantiser but bitsandbytes is refused."""
    saved = config.get("quantization_config") or (config.get("text_config") or {}).get("quantization_config")
    if not saved and not config.get("quantization"):
        return "none"
    method = "MLX" if config.get("quantization") else (saved or {}).get("quant_method", "bitsandbytes")
    if not saved or method != "bitsandbytes":
        raise InputError(
            f"{name} is quantised with {method}, which is not supported. "
            "Name unquantised or bitsandbytes weights, with --base if the model is an adapter."
        )
    return "4bit" if saved.get("load_in_4bit") else "8bit"


@contextmanager
def open_weights(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as saved:
            yield saved
    except SafetensorError as error:
        raise InputError(f"{path} is damaged ({first_line(error)}). Copy or save it again.") from error


def shapes(path: Path) -> dict[str, list[int]]:
    with open_weights(path) as saved:
        return {key: saved.get_slice(key).get_shape() for key in saved.keys()}  # noqa: SIM118


def are_equal(first: Path, second: Path) -> bool:
    if (keys := shapes(first)) != shapes(second):
        return False
    with open_weights(first) as one, open_weights(second) as other:
        return all(one.get_tensor(key).float().equal(other.get_tensor(key).float()) for key in keys)


def has_zero_factors(adapter: Path) -> bool:
    """Whether each of a LoRA adapter's products is zero, as before training."""
    # B starts at zero, except on an embedding, where A does.
    zeroed = [key for key in shapes(adapter) if "lora_B" in key or key.endswith("lora_embedding_A")]
    with open_weights(adapter) as saved:
        return not any(saved.get_tensor(key).any() for key in zeroed)


def continues(later: Path, earlier: Path) -> bool:
    """Whether an adapter is an earlier one trained further, rather than a new one on top of it.

    Both kinds record the same base. But B factors start at zero, so a continued adapter's are nearer
    to the earlier one's than to zero, and a new adapter's are not.
    """
    factors, later_factors = ({k: s for k, s in shapes(p).items() if "lora_B" in k} for p in (earlier, later))
    if factors != later_factors:
        return False
    with open_weights(later) as new, open_weights(earlier) as old:
        pairs = ((new.get_tensor(key).float(), old.get_tensor(key).float()) for key in factors)
        return (
            sum(float((after - before).square().sum() - after.square().sum()) for after, before in pairs) <= 0
        )


def _full_weight_files(folder: Path) -> list[Path]:
    if not (folder / CONFIG).exists():
        return []
    usual = WEIGHTS if (folder / WEIGHTS).exists() else SHARD_INDEX
    named = folder / str(read_json(folder / CONFIG).get("transformers_weights") or usual)
    if not named.exists():
        return []
    if named.suffix != ".json":
        return [named]
    if not isinstance(shards := read_json(named).get("weight_map"), dict):
        raise InputError(f"{named} has no weight_map. Save the model again.")
    return sorted({folder / str(shard) for shard in shards.values()})
