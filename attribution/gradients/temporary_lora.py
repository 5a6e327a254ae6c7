"""A LoRA adapter that is trained on a loaded model and then thrown away.

It lives in forward hooks, and takes its gradients from the backward pass that sketches use. So it needs no
second copy of the model, and works on whatever can be sketched, quantised bases included.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from attribution.gradients.packing import packed
from attribution.gradients.projection import backward_passes
from attribution.gradients.tracking import backpropagate, block_of, linear_layers
from attribution.models.language_model import LanguageModel
from attribution.tokenization.sequences import Batch, TokenSequence

SCALE = 2.0
"""LoRA's alpha over its rank."""


class TemporaryLora:
    def __init__(self, model: LanguageModel, rank: int, lowest_block: int, seed: int = 0) -> None:
        """Adapts every linear layer from `lowest_block` up, and at first changes no output."""
        self._model, self._rank, self._lowest_block = model, rank, lowest_block
        self._layers = linear_layers(model)
        self._random = torch.Generator().manual_seed(seed)
        self.factors: dict[str, tuple[Tensor, Tensor]] = {}
        """By layer, A [rank, inputs] and B [outputs, rank], in fp32. The first step makes them."""
        self._in_use: dict[str, tuple[Tensor, Tensor]] = {}
        """`factors`, cast to the activations' dtype."""

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for name, layer in self._layers.items():
                if block_of(name) >= self._lowest_block:
                    hooks.enter_context(layer.register_forward_hook(partial(self._adapt, name)))
            yield

    @contextmanager
    def bypassed(self) -> Iterator[None]:
        """Temporarily disables the adapter, inside `applied`."""
        factors, self.factors = self.factors, {}
        try:
            yield
        finally:
            self.factors = factors

    def step(self, sequences: Sequence[TokenSequence], learning_rate: float) -> None:
        """One step of Adam on the sequences' weighted loss, with the gradient clipped to a norm of 1."""
        _, windows = self._model.windows([sequences])
        for gradients in self._passes(windows):
            for factor, gradient in gradients:
                factor.grad = gradient if factor.grad is None else factor.grad + gradient
        if not self.factors:
            return
        [group] = self._optimiser.param_groups
        group["lr"] = learning_rate
        nn.utils.clip_grad_norm_(group["params"], 1.0, foreach=True)
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._in_use.clear()

    def saved(self) -> list[Tensor]:
        """A and B for every linear layer in turn, both empty for a layer that is not adapted."""
        none = torch.zeros(0), torch.zeros(0)
        return [it for name in self._layers for it in self.factors.get(name, none)]

    def load(self, saved: Sequence[Tensor]) -> None:
        """Loads factors as `saved` gives them, or resets them if given none. Only before the first step."""
        self._in_use.clear()
        self.factors = {
            name: (down.to(device := next(layer.parameters()).device), up.to(device))
            for (name, layer), down, up in zip(self._layers.items(), saved[::2], saved[1::2], strict=False)
            if len(down)
        }

    def _passes(self, windows: Sequence[TokenSequence]) -> Iterable[list[tuple[Tensor, Tensor]]]:
        if batch := packed(self._model, windows):
            with suppress(torch.OutOfMemoryError):
                return [self._gradients(batch, False)]
        return (gradients for _, gradients in backward_passes(self._model, windows, self._gradients))

    @cached_property
    def _optimiser(self) -> torch.optim.Adam:
        return torch.optim.Adam([factor for pair in self.factors.values() for factor in pair], fused=True)

    def _adapt(self, name: str, _layer: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
        if name not in self.factors:
            return output
        down, up = self._cast(name, output.dtype)
        narrow = arguments[0].flatten(0, -2).to(output.dtype) @ down.T
        return output.flatten(0, -2).addmm(narrow, up.T, alpha=SCALE).view_as(output)

    def _gradients(self, batch: Batch, checkpoint_activations: bool) -> list[tuple[Tensor, Tensor]]:
        """(factor, gradient) pairs. The caller accumulates them, so an out-of-memory pass adds nothing."""
        found: list[tuple[Tensor, Tensor]] = []

        def observe(name: str, inputs: Tensor, gradient: Tensor) -> None:
            if name not in self.factors:
                self.factors[name] = self._initial(inputs.shape[1], gradient.shape[1], gradient.device)
            (down, up), inputs = self._cast(name, gradient.dtype), inputs.to(gradient.dtype)
            products = (gradient @ up).T @ inputs, gradient.T @ (inputs @ down.T)
            found.extend(zip(self.factors[name], (SCALE * it.float() for it in products), strict=True))

        backpropagate(self._model, batch, observe, self._lowest_block, checkpoint_activations)
        return found

    def _cast(self, name: str, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        if name not in self._in_use:
            down, up = self.factors[name]
            self._in_use[name] = down.to(dtype), up.to(dtype)
        return self._in_use[name]

    def _initial(self, inputs: int, outputs: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """Initial A and B as in PEFT: A uniform within 1 / sqrt(inputs), and B zero."""
        down = (2 * torch.rand(self._rank, inputs, generator=self._random) - 1) / math.sqrt(inputs)
        return down.to(device), torch.zeros(outputs, self._rank, device=device)
