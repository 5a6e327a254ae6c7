"""LoRA layers folded into their weights, at any scale and as often as needed.

On a CPU the adapters' thin products, and the copies around them, take a third of a pass.
"""

from typing import Any

import torch
from torch import Tensor

MOST_PARAMETERS = 500_000_000
"""Folding keeps a second copy of the weights, and matters less the wider they are."""


def can_fold(network: Any) -> bool:
    """Only in fp32: adding an adapter into narrower weights would round small changes away."""
    parameters = list(network.parameters())
    tables = network.get_input_embeddings(), network.get_output_embeddings()
    return (
        all(parameter.is_cpu and parameter.dtype == torch.float32 for parameter in parameters)
        and sum(parameter.numel() for parameter in parameters) <= MOST_PARAMETERS
        and not any(hasattr(table, "lora_A") for table in tables)  # They may be one tensor.
        and all(type(layer).__name__ == "Linear" for layer in _adapted(network))
    )


class FoldedAdapters:
    def __init__(self, network: Any) -> None:
        self._originals = [(layer, _compact(layer.base_layer.weight.data)) for layer in _adapted(network)]
        for layer, _ in self._originals:
            # Loaded weights may be views of the checkpoint's file.
            layer.base_layer.weight.data = torch.empty_like(layer.base_layer.weight)
            layer.forward = layer.base_layer.__call__

    @torch.no_grad()
    def refresh(self) -> None:
        """Always from the original, so that the weights depend on the present scales alone."""
        for layer, original in self._originals:
            weight = layer.base_layer.weight.copy_(original)
            for name, scale in layer.scaling.items():
                if scale:
                    factors = layer.lora_B[name].weight, layer.lora_A[name].weight
                    (weight.T if layer.fan_in_fan_out else weight).addmm_(*factors, alpha=scale)


def _adapted(network: Any) -> list[Any]:
    return [module for module in network.modules() if hasattr(module, "lora_A")]


def _compact(weight: Tensor) -> Tensor:
    """Most weights were saved in bf16, and lose nothing by going back to it."""
    halved = weight.bfloat16()
    return halved if torch.equal(halved.float(), weight) else weight
