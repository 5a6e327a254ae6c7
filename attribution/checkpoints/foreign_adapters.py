"""LoRA adapters that MLX and Tinker saved, rewritten as PEFT's in a temporary folder."""

import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from attribution.checkpoints.weights import ADAPTER_CONFIG, ADAPTER_WEIGHTS, open_weights, read_json, shapes
from attribution.core.errors import InputError

MLX_WEIGHTS = "adapters.safetensors"
TINKER_OUTPUT_LAYER = "model.unembed_tokens"
MLX_FACTORS = {"lora_a": "lora_A.weight", "lora_b": "lora_B.weight"}
FUSE = (
    "Merge it with `mlx_lm.fuse --dequantize --model BASE --adapter-path {}`, "
    "and give the result as --model, with --base."
)
CONVERT = "Convert it with `tinker_cookbook.weights.build_lora_adapter`, and give the result as --model."


def is_mlx_adapter(folder: Path) -> bool:
    return (folder / MLX_WEIGHTS).exists() and (folder / ADAPTER_CONFIG).exists()


def as_peft(folder: Path) -> Path:
    """The folder itself, unless it holds such an adapter."""
    weights = folder / (MLX_WEIGHTS if is_mlx_adapter(folder) else ADAPTER_WEIGHTS)
    if is_mlx_adapter(folder) or (weights.exists() and any(map(_is_tinkers, shapes(weights)))):
        return Path(_converted(weights, weights.stat().st_ctime_ns).name)
    return folder


def _is_tinkers(key: str) -> bool:
    return TINKER_OUTPUT_LAYER in key or ".experts.w1." in key


@cache
def _converted(weights: Path, _changed_at: int) -> TemporaryDirectory[str]:
    from safetensors.torch import save_file

    folder, config = weights.parent, read_json(weights.parent / ADAPTER_CONFIG)
    with open_weights(weights) as saved:
        tensors = {key: saved.get_tensor(key) for key in shapes(weights)}
    tensors, config = (_from_mlx if weights.name == MLX_WEIGHTS else _from_tinker)(tensors, config, folder)
    layers = {key.removeprefix("base_model.model.").rpartition(".lora_")[0] for key in tensors}
    scratch = TemporaryDirectory(prefix="attribution-adapter-")
    save_file(tensors, Path(scratch.name, ADAPTER_WEIGHTS))
    Path(scratch.name, ADAPTER_CONFIG).write_text(json.dumps(config | {"target_modules": sorted(layers)}))
    for path in folder.iterdir():  # Such as a tokenizer.
        if path.suffix != ".safetensors" and path.name != ADAPTER_CONFIG:
            Path(scratch.name, path.name).symlink_to(path)
    return scratch


Adapter = tuple[dict[str, Any], dict[str, Any]]
"""Its tensors and its configuration."""


def _from_mlx(tensors: dict[str, Any], config: dict[str, Any], folder: Path) -> Adapter:
    """MLX multiplies its factors on the other side, and stores the scale in place of alpha."""
    scale = (config.get("lora_parameters") or {}).get("scale")
    is_lora = all(key.rpartition(".")[2] in MLX_FACTORS and it.dim() == 2 for key, it in tensors.items())
    if not is_lora or not isinstance(scale, int | float) or any(".embed_tokens." in key for key in tensors):
        raise InputError(
            f"{folder} is an MLX fine-tune, and not LoRA on linear layers. {FUSE.format(folder)}"
        )
    factors = {
        f"base_model.model.{layer}.{MLX_FACTORS[factor]}": tensor.T.contiguous()
        for (layer, _, factor), tensor in ((key.rpartition("."), it) for key, it in tensors.items())
    }
    rank = next(len(factor) for key, factor in factors.items() if "lora_A" in key)
    settings = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": rank, "lora_alpha": scale * rank}
    return factors, settings | {"base_model_name_or_path": config.get("model")}


def _from_tinker(tensors: dict[str, Any], config: dict[str, Any], folder: Path) -> Adapter:
    """Tinker has its own name for the output layer, and its own layout for experts and fused layers."""
    if any(".experts." in key or ".linear_attn." in key for key in tensors):
        raise InputError(f"{folder} is an adapter as Tinker saves it, on experts or fused layers. {CONVERT}")
    return {key.replace(TINKER_OUTPUT_LAYER, "lm_head"): it for key, it in tensors.items()}, config
