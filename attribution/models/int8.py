"""A model's frozen linear layers in int8, whose products are twice as quick on a CPU that has no bf16."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from attribution.models.resident import page_out

MIXED = 32
"""The block size of the Hadamard rotation, which keeps an outlier channel from rounding the rest to zero."""
LARGEST_WEIGHT = 63
"""Seven bits: without VNNI, two products are summed in 16 bits, which more would overflow."""
LARGEST_INPUT, ZERO_POINT = 127, 128
LEAST_WIDTH = 512
"""In a narrower model, rounding the inputs costs what the product saves."""
MOST_PARAMETERS = 2 * 10**9
"""The largest model run in int8, since a trace holds a copy per set of weights, and one for backward."""


def gains_from_int8(network: Any) -> bool:
    """Whether int8 pays. Never over bf16: slower at 135M, and at 1.7B not worth its noise and memory."""
    parameters, table = list(network.parameters()), network.get_input_embeddings().weight
    return (
        bool(torch.cpu.get_capabilities().get("avx2"))
        and torch.backends.mkldnn.is_available()
        and all(parameter.is_cpu for parameter in parameters)
        and table.dtype == torch.float32
        and all(layer.in_features % MIXED == 0 for layer in _plain_linears(network))
        and not any(map(_is_another_linear, network.modules()))
        and table.shape[1] >= LEAST_WIDTH
        and sum(parameter.numel() for parameter in parameters) <= MOST_PARAMETERS
    )


class Int8Layers:
    """An int8 snapshot of the linear layers' weights. Inputs are quantised with one scale per token."""

    def __init__(self, network: Any, with_adapters: bool = False) -> None:
        """With `with_adapters`, plain LoRA layers are applied too, at their scale at the time of the pass."""
        self._head, rounder = network.get_output_embeddings(), _Rounder()
        adapted = {it.base_layer: it for it in network.modules() if with_adapters and hasattr(it, "lora_A")}
        self._copies = {
            adapted.get(layer, layer): _Linear(layer, adapted.get(layer), rounder)
            for layer in _plain_linears(network)
        }

    @contextmanager
    def in_use(self, backward: bool) -> Iterator[None]:
        """Swaps in the int8 layers. With `backward`, the network must hold the weights that were copied."""
        layers = list(self._copies)
        if backward:  # The logits' gradient has a long tail, which rounding would lose.
            layers = [it for it in layers if it is not self._head and it.out_features % MIXED == 0]
        originals = {layer: layer.forward for layer in layers}
        for layer in layers:
            layer.forward = self._copies[layer]
        try:
            yield
        finally:
            for layer in layers:
                layer.forward = originals[layer]


class _Rounder:
    """Rotates and quantises to int8. It caches its last input, which the next layer or two usually share."""

    def __init__(self) -> None:
        rotation = torch.ones(1, 1)
        while len(rotation) < MIXED:  # Hadamard's.
            rotation = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5, rotation)
        self._rotation = rotation
        self._codes = self._scales = torch.zeros(0)
        self._inputs = weakref.ref(self._codes)  # Weak, since a cycle through autograd is never collected.

    def inputs(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        if inputs is not self._inputs():
            codes, self._scales = self._rounded(inputs, LARGEST_INPUT)
            # Shifted as bytes, which wrap around: floats take three times as long to become unsigned.
            self._inputs, self._codes = weakref.ref(inputs), codes.view(torch.uint8).add_(ZERO_POINT)
        return self._codes, self._scales

    def weights(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        return self._rounded(weights.detach(), LARGEST_WEIGHT)

    def _rounded(self, values: Tensor, largest_code: int) -> tuple[Tensor, Tensor]:
        """Rotates and absmax-quantises each row. Returns int8 codes [rows, width] and scales [rows, 1]."""
        rows = (values.reshape(-1, MIXED).float() @ self._rotation).view(-1, values.shape[-1])
        peaks = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
        scales = peaks.clamp_(min=1e-30) / largest_code
        return rows.div_(scales).round_().to(torch.int8), scales


class _Matrix:
    def __init__(self, weights: Tensor, rounder: _Rounder) -> None:
        codes, scales = rounder.weights(weights)
        if weights.dtype == torch.bfloat16:  # Only in a large model, where they are a third of the memory.
            page_out(weights)
        zero_points = torch.zeros(len(scales), dtype=torch.long)
        self._packed = torch.ops.onednn.qlinear_prepack(codes, None), scales[:, 0], zero_points
        self._rounder = rounder

    def times(self, inputs: Tensor) -> Tensor:
        """Multiplies inputs [..., in] by the weights, and returns fp32 [tokens, out]."""
        codes, scales = self._rounder.inputs(inputs)
        products = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, ZERO_POINT, *self._packed, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return products.mul_(scales)


class _Linear:
    def __init__(self, layer: nn.Linear, lora: Any, rounder: _Rounder) -> None:
        self._layer, self._lora, self._rounder = layer, lora, rounder
        self.matrix = _Matrix(layer.weight, rounder)
        self._bias = None if layer.bias is None else layer.bias.clone()

    @cached_property
    def transposed(self) -> _Matrix:
        """Made on demand, since a backward pass does not reach the lowest blocks."""
        return _Matrix(self._layer.weight.T, self._rounder)

    def factors(self) -> list[tuple[Tensor, Tensor]]:
        """Each adapter's A, and its B times its scale."""
        lora, scales = self._lora, self._lora.scaling if self._lora else {}
        return [(lora.lora_A[it].weight, scales[it] * lora.lora_B[it].weight) for it in scales if scales[it]]

    def __call__(self, inputs: Tensor) -> Tensor:
        products = _Product.apply(inputs, self).view(*inputs.shape[:-1], -1)
        return products if self._bias is None else products + self._bias


class _Product(torch.autograd.Function):
    """The int8 matmul, with adapters added in place in fp32. PEFT makes three output-sized tensors each."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, layer: _Linear) -> Tensor:
        context.layer, context.shape, context.factors = layer, inputs.shape, layer.factors()
        products = layer.matrix.times(inputs)
        for down, up in context.factors:
            products.addmm_(inputs.flatten(0, -2) @ down.T, up.T)
        return products

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        products = context.layer.transposed.times(gradients[0])
        for down, up in context.factors:
            products.addmm_(gradients[0] @ up, down)
        return products.view(context.shape), None


def _plain_linears(network: Any) -> list[nn.Linear]:
    return [
        layer for name, layer in network.named_modules() if type(layer) is nn.Linear and "lora_" not in name
    ]


def _is_another_linear(layer: nn.Module) -> bool:
    """Whether int8 cannot replace this linear layer: it would get no copy, or PEFT alters it per call."""
    is_subclass = isinstance(layer, nn.Linear) and type(layer) is not nn.Linear
    return is_subclass or type(layer).__name__ in ("Conv1D", "ParamWrapper")
