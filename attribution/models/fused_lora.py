"""A quicker forward pass for LoRA layers that cannot be folded into their weights.

PEFT forms each adapter's whole output, scales it and adds it, even at a scale of zero. Here the thin product
is accumulated straight into the layer's output.
"""

from functools import partial
from typing import Any

from torch import Tensor, nn


def fuse_adapters(network: Any) -> None:
    """For inference, with every adapter active. Quantised layers, and other kinds, are left as they are."""
    for layer in network.modules():
        if hasattr(layer, "lora_A") and type(layer.base_layer) is nn.Linear and _is_fusable(layer):
            layer.forward = partial(_forward, layer)


def _is_fusable(layer: Any) -> bool:
    # A model spread over several cards moves its tensors in hooks around each module.
    return (
        type(layer).__name__ == "Linear"
        and not hasattr(layer, "_hf_hook")
        and len({(it.dtype, it.device) for it in layer.parameters()}) == 1
        and all(factor.bias is None for factor in layer.lora_B.values())
    )


def _forward(layer: Any, inputs: Tensor) -> Tensor:
    rows = inputs.flatten(0, -2)
    outputs = layer.base_layer(rows)
    for name, scale in layer.scaling.items():
        if scale:
            outputs.addmm_(layer.lora_A[name](rows), layer.lora_B[name].weight.T, alpha=scale)
    return outputs.view(*inputs.shape[:-1], -1)
