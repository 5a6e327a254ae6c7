"""A verbalizer that keeps only some of the target's blocks, and is that much quicker to train and to run."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn

from attribution.models.language_model import LanguageModel

DROPPED_AT_ONCE = 0.4
"""Of those still to go. Blocks stand in for each other, so the rest are measured again."""


def can_thin(model: LanguageModel) -> bool:
    """Not if blocks share keys and values, or each has embeddings of its own."""
    return not any(
        getattr(model.config, name, 0) for name in ("num_kv_shared_layers", "hidden_size_per_layer_input")
    )


def choose_blocks(model: LanguageModel, count: int, loss: Callable[[], float]) -> list[int]:
    """The `count` blocks that `loss` would miss most."""

    def loss_with(kept: set[int]) -> float:
        with ExitStack() as stack:
            for number, block in enumerate(model.blocks):
                if number not in kept:
                    stack.enter_context(block.register_forward_hook(_undo))
            return loss()

    kept = set(range(len(model.blocks)))
    while (spare := len(kept) - count) > 0:
        least_missed = sorted(kept, key=lambda number: loss_with(kept - {number}))
        kept -= set(least_missed[: max(min(2, spare), round(DROPPED_AT_ONCE * spare))])
    return sorted(kept)


def keep_blocks(model: LanguageModel, kept: Collection[int]) -> None:
    """For good. The others' memory is freed."""
    for number in reversed(range(len(model.blocks))):
        if number not in kept:
            del model.blocks[number]
    if kinds := vars(model.config).get("layer_types"):
        model.config.layer_types = [kind for number, kind in enumerate(kinds) if number in kept]
    model.config.num_hidden_layers = len(model.blocks)
    for number, block in enumerate(model.blocks):
        for module in block.modules():
            if hasattr(module, "layer_idx"):  # Its place in the key-value cache.
                vars(module)["layer_idx"] = number


def _undo(_block: nn.Module, inputs: tuple[Tensor, ...], output: Any) -> Any:
    return (inputs[0], *output[1:]) if isinstance(output, tuple) else inputs[0]
