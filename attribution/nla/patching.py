"""What a token's state goes on to write by itself: a Patchscope (Ghandeharioun et al., 2024).

The token's residual stream, at every block, is patched into the opening of a reply to a blank message, and
the model writes on. It sees nothing else of the transcript. One block's activation is not enough: that
settles the first token, and the rest is then the model's guess at any reply that begins so.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from attribution.models.generation import asking, stop_tokens
from attribution.models.language_model import LanguageModel
from attribution.nla.decoding import decode

BLANK_MESSAGE = "?"
COPIES = 4
"""Of the state, so that it draws enough attention beside the template."""
MOST_TOKENS = 10
TOP_K = 20


def patched_texts(model: LanguageModel, prefixes: Sequence[list[int]], temperatures: Tensor) -> list[str]:
    """A line of text for the last token of each prefix."""
    distinct = {prefix: _states(model, prefix) for prefix in set(map(tuple, prefixes))}
    states = torch.stack([distinct[tuple(prefix)] for prefix in prefixes], dim=1)
    blank = model.encoder.prompt_ids(asking(BLANK_MESSAGE))
    ids = torch.tensor(blank + blank[-1:] * (COPIES - 1), device=model.device)[MOST_TOKENS - model.context :]
    stops = stop_tokens(model)

    def patched(rows: list[int]) -> AbstractContextManager[None]:
        return patching(model, dict(enumerate(states[:, rows])), COPIES)

    generator = torch.Generator().manual_seed(0)
    rows = decode(model, ids, patched, temperatures, stops, MOST_TOKENS, generator, TOP_K)
    texts = (model.encoder.tokenizer.decode([it for it in row if it not in stops]) for row in rows)
    return [" ".join(text.replace("\ufffd", "").split()) for text in texts]


@contextmanager
def patching(model: LanguageModel, states: Mapping[int, Tensor], tokens: int) -> Iterator[None]:
    """In the next pass, each block's output at the last `tokens` positions is its [rows, width] state."""
    waiting = dict(states)

    def overwrite(layer: int, _block: nn.Module, _inputs: Any, output: Any) -> None:
        if layer in waiting:
            hidden = model.residual_stream(output)
            hidden[:, -tokens:] = waiting.pop(layer).to(hidden)[:, None]

    with torch.no_grad(), ExitStack() as stack:
        for layer in states:
            stack.enter_context(model.blocks[layer].register_forward_hook(partial(overwrite, layer)))
        yield


@torch.no_grad()
def _states(model: LanguageModel, prefix: Sequence[int]) -> Tensor:
    """[blocks, width]"""
    states = []

    def keep(_block: nn.Module, _inputs: Any, output: Any) -> None:
        states.append(model.residual_stream(output)[0, -1].to("cpu", copy=True))

    with ExitStack() as stack:
        for block in model.blocks:
            stack.enter_context(block.register_forward_hook(keep))
        model.hidden(torch.tensor([prefix[-model.context :]], device=model.device))
    return torch.stack(states)
