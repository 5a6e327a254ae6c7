"""Checks the gradients from `backpropagate` against plain autograd's, once for each network."""

from contextlib import ExitStack
from functools import partial
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, nn

from attribution.core.errors import InputError
from attribution.gradients.tracking import backpropagate, begin_gradient, linear_layers
from attribution.models.language_model import LanguageModel
from attribution.tokenization.sequences import TokenSequence, batch_of

TOLERANCE = 0.05
"""The relative error allowed. Both passes run the same operations, but a GPU may sum in another order."""
_checked: WeakSet[nn.Module] = WeakSet()


def check_gradients(model: LanguageModel, lowest_block: int) -> None:
    """Refuses an architecture whose gradients change under activation checkpointing, which long rows need."""
    if model.network in _checked:
        return
    batch = batch_of([TokenSequence([1, 2, 3, 4, 5], [0.0, 1.0, 1.0, 1.0, 1.0])], [0])
    ours: dict[str, Tensor] = {}
    plain: dict[str, Tensor] = {}
    backpropagate(model, batch, lambda name, _, gradient: ours.update({name: gradient}), lowest_block, True)

    def keep(name: str, _layer: nn.Module, _inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor) and output.requires_grad:
            output.register_hook(lambda gradient: plain.update({name: gradient.flatten(0, -2)}))

    with ExitStack() as hooks:
        hooks.enter_context(model.blocks[lowest_block].register_forward_pre_hook(begin_gradient))
        for name, layer in linear_layers(model).items():
            hooks.enter_context(layer.register_forward_hook(partial(keep, name)))
        model.backward(batch)
    for name, gradient in ours.items():
        if torch.dist(gradient.float(), plain[name].float()) > TOLERANCE * plain[name].float().norm():
            raise InputError(
                f"{type(model.network).__name__} passes values between its blocks in a way that is not "
                f"supported, so the gradient of layer {name} would be wrong. "
                "Use one of the families in docs/models.md."
            )
    _checked.add(model.network)
