"""LoRA layers folded into their weights, at any scale and as often as needed.

On a CPU, the adapters' low-rank matmuls and the copies around them take a third of a pass.
"""

from typing import Any

import torch
from torch import Tensor

from attribution.models.rounding import round_weights

MOST_PARAMETERS = 500_000_000
"""The largest model that is folded. Folding copies the weights, and gains less in wider models."""


def can_fold(network: Any) -> bool:
    parameters = list(network.parameters())
    tables = network.get_input_embeddings(), network.get_output_embeddings()
    return (
        all(parameter.is_cpu for parameter in parameters)
        and {parameter.dtype for parameter in parameters} in ({torch.float32}, {torch.bfloat16})
        and sum(parameter.numel() for parameter in parameters) <= MOST_PARAMETERS
        and not any(hasattr(table, "lora_A") for table in tables)  # They may be one tensor.
        and all(type(layer).__name__ == "Linear" for layer in _adapted(network))
    )


class FoldedAdapters:
    """Folds LoRA layers into their base weights. In bf16 each scale is cached, so returning to it is free."""

    def __init__(self, network: Any) -> None:
        self._originals = [(layer, _compact(layer.base_layer.weight.data)) for layer in _adapted(network)]
        self._rounded: dict[tuple[Any, ...], Tensor] = {}
        for layer, _ in self._originals:
            # Loaded weights may be views of the checkpoint's file.
            layer.base_layer.weight.data = torch.empty_like(layer.base_layer.weight)
            layer.forward = layer.base_layer.__call__

    @torch.no_grad()
    def refresh(self) -> None:
        """Refolds at the current scales, from the original weights so that earlier scales leave no trace."""
        for layer, original in self._originals:
            weight, key = layer.base_layer.weight, (layer, *layer.scaling.values())
            if weight.dtype == torch.float32:
                _add_adapters(weight.copy_(original), layer)
                continue
            if key not in self._rounded and any(layer.scaling.values()):
                self._rounded[key] = round_weights(_add_adapters(original.float(), layer), weight.dtype)
            weight.data = self._rounded.get(key, original)


def _add_adapters(weight: Tensor, layer: Any) -> Tensor:
    for name, scale in layer.scaling.items():
        if scale:
            factors = layer.lora_B[name].weight.float(), layer.lora_A[name].weight.float()
            (weight.T if layer.fan_in_fan_out else weight).addmm_(*factors, alpha=scale)
    return weight


def _adapted(network: Any) -> list[Any]:
    return [module for module in network.modules() if hasattr(module, "lora_A")]


def _compact(weight: Tensor) -> Tensor:
    """The weight in bf16 if that is lossless, as it is for most, which were saved in bf16."""
    halved = weight.bfloat16()
    return halved if torch.equal(halved.float(), weight) else weight
