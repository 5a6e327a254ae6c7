"""The linear layers of a model's blocks, and what flows through them during a backward pass."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from attribution.models.language_model import LanguageModel
from attribution.models.sequences import Batch

Observer = Callable[[str, Tensor, Tensor], None]
"""Called with a layer's name, its inputs and its output gradients, one row a token."""

RECOMPUTE_TOKENS = 2048
"""A longer row keeps only each block's input, and recomputes the rest on the way back."""


def linear_layers(model: LanguageModel) -> dict[str, nn.Module]:
    """A layer with an adapter counts as one, so its gradient is that of the merged weight."""
    return dict(_find_linear(model.blocks, ""))


def untracked_weights(model: LanguageModel, tracked: list[str]) -> list[str]:
    """What sketches leave out, besides embeddings: matrices such as fused experts, and vision towers."""
    prefixes = tuple(f"{name}." for name in tracked)
    in_blocks = [
        name.replace("base_layer.", "")
        for name, weight in model.blocks.named_parameters()
        if weight.dim() > 1 and not name.startswith(prefixes) and "lora_" not in name
    ]
    body, decoder = model.network.base_model, model.network.get_decoder()
    beside_decoder = [name for name, part in body.named_children() if decoder not in part.modules()]
    return in_blocks if body is decoder else in_blocks + beside_decoder


def backpropagate(model: LanguageModel, batch: Batch, observe: Observer, frugal: bool = False) -> None:
    """Runs the summed loss backward, showing each layer to `observe`. No weight gradient is formed.

    `frugal` recomputes activations however short the rows are.
    """
    tokens = batch.ids[:, 1:].numel()

    def watch(name: str, layer: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> None:
        inputs = arguments[0].detach().flatten(0, -2)
        # An expert sees only the tokens routed to it, which cannot be told apart by document.
        if output.requires_grad and len(inputs) == tokens and arguments[0].dim() == 3:
            held = [inputs]  # Popped, so that the memory is freed as the pass goes.
            output.register_hook(lambda gradient: observe(name, held.pop(), gradient.flatten(0, -2)))

    with ExitStack() as stack:
        embeddings = model.network.get_input_embeddings()
        stack.enter_context(
            embeddings.register_forward_hook(lambda _, __, output: output.requires_grad_().clone())
        )
        for name, layer in linear_layers(model).items():
            stack.enter_context(layer.register_forward_hook(partial(watch, name)))
        if frugal or batch.ids.shape[1] > RECOMPUTE_TOKENS:
            stack.enter_context(_recomputing(model.blocks))
        model.losses(batch, backward=True)


def _find_linear(module: nn.Module, path: str) -> Iterator[tuple[str, nn.Module]]:
    for name, child in module.named_children():
        unwrap: Any = getattr(child, "get_base_layer", None)
        inner = unwrap() if unwrap else child
        if isinstance(inner, nn.Linear) or type(inner).__name__ == "Conv1D":
            yield path + name, child
        elif not name.startswith("lora_"):
            yield from _find_linear(child, f"{path}{name}.")


@contextmanager
def _recomputing(blocks: nn.ModuleList) -> Iterator[None]:
    # Reentrant, because the first pass must run without gradients for `watch` to hold nothing.
    def recomputed(forward: Callable[..., Any], hidden: Tensor, *arguments: Any, **options: Any) -> Any:
        return checkpoint(lambda states: forward(states, *arguments, **options), hidden, use_reentrant=True)

    originals = [block.forward for block in blocks]
    for block in blocks:
        block.forward = partial(recomputed, block.forward)
    try:
        yield
    finally:
        for block, forward in zip(blocks, originals, strict=True):
            block.forward = forward
