"""Launches a Triton kernel in whichever of a few configs is fastest on the card at hand."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch

TILES = (32, 64)
# What suits a few rows, which leave most of a card idle, does not suit many. So each class is tuned apart.
SIZE_CLASSES = (1024, 8192)
# These differ from call to call. Triton would compile again for 1, and for a multiple of 16.
UNSPECIALIZED = ("token_count", "row_count", "query_count", "size_class")
# The most programs that share one document's tokens. This many fill any card.
MOST_SHARES = 1024


class Config(NamedTuple):
    rows: int
    """The tokens or sketches that a program takes at a time."""
    row_bytes: int
    """How much of each it loads at a time."""
    warps: int
    stages: int
    """The depth of the pipeline of loads."""

    def for_triton(self, dtype: torch.dtype) -> Any:
        import triton

        blocks = {"BLOCK_ROWS": self.rows, "BLOCK_WIDTH": self.row_bytes // dtype.itemsize}
        return triton.Config(blocks, num_warps=self.warps, num_stages=self.stages)


@dataclass(frozen=True)
class TunedKernel:
    """A kernel that takes `size_class`, `TILE`, `BLOCK_ROWS` and `BLOCK_WIDTH`, and how to tune it."""

    source: Callable[..., None]
    configs: Callable[[int], Sequence[Config]]
    """Those to try for a tile."""
    widths: tuple[str, ...]
    """The arguments for each value of which it is tuned anew."""

    def launch(
        self,
        grid: Callable[[int], tuple[int, ...]],
        *arguments: Any,
        rows: int,
        tile: int,
        config: Config | None,
        **options: Any,
    ) -> None:
        """Runs it over `rows` tokens or sketches, in `config` or else the fastest.

        `grid` is given the rows in a block. The first argument has the operands' dtype.
        """
        dtype = arguments[0].dtype
        kernel = jit(self.source) if config else autotuner(self, dtype, tile)
        kernel[lambda given: grid(given["BLOCK_ROWS"])](
            *arguments,
            size_class=bisect(SIZE_CLASSES, rows),
            TILE=tile,
            **(config.for_triton(dtype).all_kwargs() if config else {}),
            **options,
        )


@cache
def autotuner(kernel: TunedKernel, dtype: torch.dtype, tile: int) -> Any:
    import triton

    return triton.autotune(
        [config.for_triton(dtype) for config in kernel.configs(tile)],
        key=[*kernel.widths, "size_class", "TILE"],
        # On disk, so that later processes do not tune again, and sum in the same order.
        cache_results=True,
    )(jit(kernel.source))


@cache
def jit(source: Callable[..., Any]) -> Any:
    """`triton.jit`, put off until a launch so that the CPU path never imports Triton."""
    import triton

    # The source's module imports `tl` for type checkers only.
    source.__globals__["tl"] = triton.language
    return triton.jit(source, do_not_specialize=UNSPECIALIZED)


def ceil_div(count: int, block: int) -> int:
    return -(-count // block)


def tile_for(size: int) -> int:
    """The side of the tensor-core tile that covers `size` best. Each one multiplies the code to compile."""
    return next((tile for tile in TILES if size <= tile), TILES[-1])
