"""The linear layers of a model's blocks, and what flows through them during a backward pass."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks
from torch.utils.checkpoint import checkpoint

from attribution.gradients.narrowing import Narrower
from attribution.models.language_model import LanguageModel
from attribution.models.resident import trim_heap
from attribution.tokenization.sequences import Batch

Observer = Callable[[str, Tensor, Tensor], None]
"""Called with a layer's name, its inputs and its output gradients, one row a token."""

RECOMPUTE_TOKENS = 2048
"""Rows longer than this are checkpointed: only each block's input is kept, and the rest is recomputed."""
RECOMPUTE_BYTES = 2 * 10**9
"""The most activation memory on a CPU, where running out is fatal. Lower blocks are checkpointed to fit."""
ACTIVATIONS_PER_BLOCK = 28
"""Activations saved per token, in multiples of the hidden size. About what a Llama block keeps."""
ROUTED_EXPERT = re.compile(r"\.experts\.")
"""Matches MoE experts, which are skipped: the tokens routed to one cannot be told apart by document."""


class _Saved(torch.autograd.Function):
    """Saves a tensor through autograd, so that a checkpointed block frees it and recomputes it."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        ctx.save_for_backward(tensor)
        return tensor.new_empty(0)


def linear_layers(model: LanguageModel) -> dict[str, nn.Module]:
    """The blocks' linear layers by name. A layer and its adapter give one gradient, the merged weight's."""
    return dict(_find_linear(model.blocks, ""))


def block_of(layer: str) -> int:
    return int(layer.partition(".")[0])


def untracked_weights(model: LanguageModel) -> list[str]:
    """The names of weights that sketches miss, embeddings aside, such as fused experts and vision towers."""
    prefixes = tuple(f"{name}." for name in linear_layers(model) if not ROUTED_EXPERT.search(name))
    in_blocks = [
        name.replace("base_layer.", "")
        for name, weight in model.blocks.named_parameters()
        if weight.dim() > 1 and not name.startswith(prefixes) and "lora_" not in name
    ]
    body, decoder = model.network.base_model, model.network.get_decoder()
    beside_decoder = [name for name, part in body.named_children() if decoder not in part.modules()]
    return in_blocks if body is decoder else in_blocks + beside_decoder


def backpropagate(
    model: LanguageModel,
    batch: Batch,
    observe: Observer,
    lowest_block: int,
    checkpoint_activations: bool = False,
) -> None:
    """Backpropagates the summed loss down to `lowest_block`, calling `observe` for each linear layer.

    No weight gradient is formed. `checkpoint_activations` forces checkpointing, even for short rows.
    """
    tokens, count = batch.ids[:, 1:].numel(), len(model.blocks)
    dtype = model.network.get_input_embeddings().weight.dtype
    is_large = _blocks_to_keep(model, batch, dtype) < count - lowest_block
    if is_large and model.device.type == "cpu":
        trim_heap()  # Otherwise the heap fragments from pass to pass, and grows by gigabytes.
    is_narrowed = is_large and model.allows_int8
    narrow = Narrower(torch.bfloat16 if is_narrowed else dtype, batch.ids[:, 1:].shape)

    def watch(name: str, layer: nn.Module, arguments: tuple[Tensor, ...], output: Any) -> None:
        inputs = arguments[0]
        if isinstance(output, Tensor) and output.requires_grad and inputs.shape[:-1].numel() == tokens:
            held = [_Saved.apply(inputs)]  # Popped, so that the memory is freed as the pass goes.
            output.register_hook(partial(show, name, held))

    def show(name: str, held: list[Any], gradient: Tensor) -> None:
        saved = held.pop()
        observe(name, saved.grad_fn.saved_tensors[0].detach().flatten(0, -2), gradient.flatten(0, -2))

    with ExitStack() as stack:
        stack.enter_context(model.blocks[lowest_block].register_forward_pre_hook(begin_gradient))
        for name, layer in linear_layers(model).items():
            if not ROUTED_EXPERT.search(name):
                stack.enter_context(layer.register_forward_hook(partial(watch, name)))
        if is_narrowed:
            stack.enter_context(saved_tensors_hooks(narrow.pack, narrow.unpack))
        lowest_kept = count - (0 if checkpoint_activations else _blocks_to_keep(model, batch, narrow.dtype))
        stack.enter_context(_recomputing(list(model.blocks)[lowest_block:lowest_kept]))
        model.backward(batch)


def begin_gradient(_block: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """A forward pre-hook that makes its block the lowest that a backward pass reaches."""
    return arguments[0].detach().requires_grad_().clone(), *arguments[1:]


def _blocks_to_keep(model: LanguageModel, batch: Batch, dtype: torch.dtype) -> int:
    if batch.ids.shape[1] > RECOMPUTE_TOKENS:
        return 0
    row_bytes = model.network.get_input_embeddings().weight.shape[1] * dtype.itemsize
    fitting = RECOMPUTE_BYTES // (batch.ids.numel() * ACTIVATIONS_PER_BLOCK * row_bytes)
    return min(fitting, len(model.blocks)) if model.device.type == "cpu" else len(model.blocks)


def _find_linear(module: nn.Module, path: str) -> Iterator[tuple[str, nn.Module]]:
    for name, child in module.named_children():
        unwrap: Any = getattr(child, "get_base_layer", None)
        inner = unwrap() if unwrap else child
        if isinstance(inner, nn.Linear) or type(inner).__name__ == "Conv1D":
            yield path + name, child
        elif not name.startswith("lora_"):
            yield from _find_linear(child, f"{path}{name}.")


@contextmanager
def _recomputing(blocks: list[nn.Module]) -> Iterator[None]:
    """Checkpoints these blocks. Reentrant mode would cut the gradient of keys and values shared by blocks."""
    originals = [block.forward for block in blocks]
    for block in blocks:
        block.forward = partial(checkpoint, block.forward, use_reentrant=False)
    try:
        yield
    finally:
        for block, forward in zip(blocks, originals, strict=True):
            block.forward = forward
