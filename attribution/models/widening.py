"""fp32 passes over weights that stay in bf16, for a CPU that is slow at bf16. It halves their memory."""

from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from attribution.checkpoints.checkpoint import Checkpoint
from attribution.core.devices import usable_cards
from attribution.core.settings import ModelSettings
from attribution.models.loading import choose_dtype, is_large, is_safe_in_bf16
from attribution.models.quantization import is_quantized

LEAST_SIDE = 512
"""Layers thinner than this stay in fp32, since models use some weights, such as routers', directly."""


def is_widened_on_use(checkpoint: Checkpoint, settings: ModelSettings) -> bool:
    """Whether to hold bf16 and compute in fp32. Not if small: in fp32 it generates up to 3 times as fast."""
    return (
        not usable_cards()
        and is_safe_in_bf16(checkpoint, settings.precision)
        and choose_dtype(checkpoint, settings.precision) == torch.float32
        and not is_quantized(checkpoint, settings.quantize)
        and is_large(checkpoint)
    )


def widen_on_use(network: Any) -> Any:
    """Turns a bf16 network to fp32, but for its large linear layers, which widen one at a time."""
    layers: list[Any] = [
        layer
        for layer in network.modules()
        if type(layer) is nn.Linear
        and min(layer.weight.shape) >= LEAST_SIDE
        and layer is not network.get_output_embeddings()
    ]
    narrow = {id(layer.weight) for layer in layers}
    for tensor in chain(network.parameters(), network.buffers()):
        if tensor.dtype == torch.bfloat16 and id(tensor) not in narrow:
            tensor.data = tensor.data.float()
    room = _Room()
    for layer in layers:
        layer.forward = partial(_forward, layer, room)
    return network


class _Room:
    """A reused fp32 buffer for upcasting weights. Allocating fresh pages would cost more than the matmul."""

    def __init__(self) -> None:
        self._buffers: dict[torch.device, Tensor] = {}

    def widened(self, weight: Tensor) -> Tensor:
        """The weight in fp32, valid until the next call."""
        if len(self._buffers.get(weight.device, ())) < weight.numel():
            self._buffers[weight.device] = torch.empty(weight.numel(), device=weight.device)
        return self._buffers[weight.device][: weight.numel()].view_as(weight).copy_(weight)


def _forward(layer: nn.Linear, room: _Room, inputs: Tensor) -> Tensor:
    products = _Product.apply(inputs, layer.weight, room)
    return products if layer.bias is None else products + layer.bias


class _Product(torch.autograd.Function):
    """A matmul that upcasts its weight again in the backward pass, so autograd keeps no fp32 copies."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, room: _Room) -> Tensor:
        context.weight, context.room = weight, room
        return linear(inputs, room.widened(weight))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return gradients[0] @ context.room.widened(context.weight), None, None
