"""A LoRA that lives in forward hooks, so that it leaves the model as it is and needs no second copy."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from attribution.gradients.tracking import ROUTED_EXPERT, linear_layers
from attribution.models.language_model import LanguageModel

SCALE = 2.0
"""LoRA's alpha over its rank."""


class Lora(nn.Module):
    def __init__(self, model: LanguageModel, rank: int) -> None:
        """Adapts every linear layer of the blocks, and starts as no change."""
        super().__init__()
        self._layers = [it for name, it in linear_layers(model).items() if not ROUTED_EXPERT.search(name)]
        self._dtype = model.network.get_input_embeddings().weight.dtype
        self.down, self.up = nn.ParameterList(), nn.ParameterList()
        for layer in self._layers:
            inputs, outputs = _widths(layer)
            device = next(layer.parameters()).device
            self.down.append((2 * torch.rand(inputs, rank, device=device) - 1) / math.sqrt(inputs))
            self.up.append(torch.zeros(rank, outputs, device=device))

    @contextmanager
    def applied(self, strength: float = 1.0) -> Iterator[None]:
        with ExitStack() as hooks:
            for layer, down, up in zip(self._layers, self.down, self.up, strict=True):
                # Cast once, since decoding calls each layer for every token.
                hook = partial(_adapt, down.to(self._dtype), up.to(self._dtype), SCALE * strength)
                hooks.enter_context(layer.register_forward_hook(hook))
            yield


def _adapt(
    down: Tensor, up: Tensor, scale: float, _layer: nn.Module, inputs: tuple[Tensor, ...], output: Any
) -> Any:
    if not isinstance(output, Tensor):  # Some routers of experts are linear layers that return a tuple.
        return output
    narrow = inputs[0].flatten(0, -2).to(output.dtype) @ down.to(output.dtype)
    return output.flatten(0, -2).addmm(narrow, up.to(output.dtype), alpha=scale).view_as(output)


def _widths(layer: Any) -> tuple[int, int]:
    """Of its inputs and its outputs. GPT-2's layers name neither."""
    return (layer.in_features, layer.out_features) if hasattr(layer, "in_features") else layer.weight.shape
