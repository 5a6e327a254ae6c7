"""Passes over many rows, in batches that are halved when the GPU runs out of memory."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import TypeVar

import torch

from attribution.core.errors import InputError
from attribution.tokenization.sequences import group_by_length

Result = TypeVar("Result")

TOO_LONG = (
    "The GPU ran out of memory on a document of {tokens:,} tokens. Free some, "
    "or try --precision bf16, --quantize 4bit or a smaller --max-length."
)
PROMPT_TOO_LONG = (
    "The GPU ran out of memory on a prompt and reply of {tokens:,} tokens. Free some, "
    "shorten them, or try --precision bf16 or --quantize 4bit."
)


def halving_passes(
    lengths: Sequence[int],
    max_tokens: int,
    run: Callable[[list[int]], Result],
    on_halving: Callable[[int], None] | None = None,
    refusal: str = TOO_LONG,
) -> Iterator[tuple[list[int], Result]]:
    """Yields each batch's indices, and what `run` returns for them. Rows of one length keep their order.

    A `run` that fails is repeated on fewer rows, so it must leave nothing behind. `on_halving` is told each
    new limit on a batch's tokens. If a row does not fit alone, `refusal` is raised with its `tokens`.
    """
    waiting = deque(group_by_length(lengths, max_tokens))
    while waiting:
        width = lengths[waiting[0][0]]
        try:
            result = run(waiting[0])
        except torch.OutOfMemoryError as error:
            if len(waiting[0]) == 1:
                raise InputError(refusal.format(tokens=width)) from error
            # Retry outside this handler, whose traceback still holds the failed pass's tensors.
            max_tokens, left = width * len(waiting[0]) // 2, list(chain(*waiting))
            groups = group_by_length([lengths[index] for index in left], max_tokens)
            waiting = deque([left[place] for place in group] for group in groups)
            if on_halving:
                on_halving(max_tokens)
        else:
            yield waiting.popleft(), result


@contextmanager
def out_of_memory(message: str) -> Iterator[None]:
    """Turns running out of memory into an `InputError`, around work that has no batch to halve."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(message) from error
