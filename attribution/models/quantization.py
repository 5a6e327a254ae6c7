"""Bases held in 4 or 8 bits by bitsandbytes, as QLoRA trains on them."""

from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint as recompute

from attribution.checkpoints.checkpoint import Checkpoint
from attribution.core.errors import InputError
from attribution.core.settings import Quantize


def is_quantized(checkpoint: Checkpoint, quantize: Quantize) -> bool:
    return quantize != "none" or checkpoint.saved_quantization != "none"


def loading_options(checkpoint: Checkpoint, quantize: Quantize, device: torch.device) -> dict[str, Any]:
    """What `from_pretrained` needs for quantised weights, which go straight to their device."""
    from transformers import BitsAndBytesConfig

    if not find_spec("bitsandbytes"):
        raise InputError(
            f"Quantising {checkpoint.name} needs bitsandbytes. Run `pip install bitsandbytes accelerate`."
        )
    options: dict[str, Any] = {"device_map": {"": device}}
    if checkpoint.saved_quantization == "none":
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_8bit=quantize == "8bit",
            load_in_4bit=quantize == "4bit",
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
        )
    return options


def multiply_unpacked(network: nn.Module) -> None:
    """Makes each quantised layer unpack its weight for an ordinary product.

    The library's own 8-bit product picks outliers across a batch, which would tie a document's gradient to
    its neighbours. On some CPUs its 4-bit product repacks the weights into a form that passes no gradient.
    """
    for layer in network.modules():
        if type(layer).__name__ in ("Linear4bit", "Linear8bitLt"):
            layer.forward = partial(_forward, layer)


def _forward(layer: Any, inputs: Tensor) -> Tensor:
    def product(rows: Tensor) -> Tensor:
        bias = None if layer.bias is None else layer.bias.to(rows.dtype)
        return nn.functional.linear(rows, _unpacked(layer).to(rows.dtype), bias)

    if not torch.is_grad_enabled():
        return product(inputs)
    # Unpacked again on the way back, or the backward pass would hold the whole model unpacked.
    return recompute(product, inputs, use_reentrant=False, preserve_rng_state=False)


def _unpacked(layer: Any) -> Tensor:
    from bitsandbytes import functional

    weight = layer.weight
    if hasattr(weight, "quant_state"):
        return functional.dequantize_4bit(weight.data, weight.quant_state)
    return functional.int8_vectorwise_dequant(weight.data, weight.SCB)
