"""Setting parameters to a point between their saved values at the two ends of a stage."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from attribution.models.weights import open_weights

BLENDED_AT_ONCE = 2**24
"""Values. Three fp32 copies of a whole embedding table would take 7 GB at 8B parameters."""
HELD_SHARE = 1 / 3
"""Of a card's free memory, once the model is loaded. The rest is for activations."""


class Stored(NamedTuple):
    path: Path
    key: str
    shape: list[int]


class SavedEnds:
    """Each parameter's value at the base and when tuned, in the type that it was saved in.

    They are kept on the parameters' cards if there is room. Otherwise each move reads them, from the system's
    file cache while that can hold them.
    """

    def __init__(
        self, parameters: Mapping[str, Tensor], base: Mapping[str, Stored], tuned: Mapping[str, Stored]
    ) -> None:
        self._ends = [(parameter, base[name], tuned[name]) for name, parameter in parameters.items()]
        self._held: dict[tuple[Path, str], Tensor] = {}
        if self._has_room():
            with reading() as read:
                for parameter, *ends in self._ends:
                    self._held |= {(end.path, end.key): read(end).to(parameter.device) for end in ends}

    def move(self, fraction: float) -> None:
        with reading() as read:

            def value(end: Stored) -> Tensor:
                return self._held[end.path, end.key] if self._held else read(end)

            for parameter, base, tuned in self._ends:
                blend_into(parameter, partial(value, base), partial(value, tuned), fraction)

    def _has_room(self) -> bool:
        size = sum(path.stat().st_size for path in {end.path for _, *ends in self._ends for end in ends})
        values = Counter[torch.device]()
        for parameter, *_ in self._ends:
            values[parameter.device] += parameter.numel()
        return all(size * count / values.total() <= _room_on(device) for device, count in values.items())


@contextmanager
def reading() -> Iterator[Callable[[Stored], Tensor]]:
    """Yields a function that reads tensors. It opens a file when first needed, and keeps it open."""
    with ExitStack() as stack:
        # Not mapped, or all that had been read would count as the process's memory until the end.
        opened = cache(lambda path: stack.enter_context(open_weights(path, mapped=False)))
        yield lambda stored: opened(stored.path).get_tensor(stored.key)


@torch.no_grad()
def blend_into(
    parameter: Tensor, base: Callable[[], Tensor], tuned: Callable[[], Tensor], fraction: float
) -> None:
    """Sets it to base + fraction * (tuned - base), in fp32 on its device. An end reads only itself."""
    start = tuned() if fraction == 1 else base()
    is_whole = fraction in (0, 1) and start.shape == parameter.shape
    rows, start, end = torch.atleast_1d(parameter, start, start if is_whole else tuned())
    shared = min(len(start), len(end))
    rows[shared:] = end[shared:]  # Rows for added tokens have no earlier value.
    step = max(1, BLENDED_AT_ONCE // max(1, rows[:1].numel()))
    for piece, first, last in zip(*(it[:shared].split(step) for it in (rows, start, end)), strict=True):
        # Sent as saved and widened there, since the bus is slower than either side.
        first = first.to(piece.device)
        piece.copy_(first if is_whole else torch.lerp(first.float(), last.to(piece.device).float(), fraction))


def _room_on(device: torch.device) -> float:
    """Bytes. On a CPU a copy would only repeat the file cache, which the system can take back."""
    return HELD_SHARE * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
