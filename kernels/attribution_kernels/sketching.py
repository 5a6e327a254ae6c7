"""Per-document sketches of one linear module's weight gradient, which is itself never formed."""

from __future__ import annotations

from functools import lru_cache
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import pad

from attribution_kernels.dispatch import Operation, require_one_device
from attribution_kernels.projection import (
    FEWEST_TOKENS,
    example_operands,
    project,
    project_tile,
    require_projectable,
)
from attribution_kernels.tuning import MOST_SHARES, Config, TunedKernel, ceil_div, jit, tile_for

if TYPE_CHECKING:
    import triton.language as tl


def sketch(
    inputs: Tensor,
    output_gradients: Tensor,
    input_projection: Tensor,
    output_projection: Tensor,
    offsets: Tensor,
) -> Tensor:
    """Each document's `output_projection.T @ weight_gradient @ input_projection`, as fp32 `[D, p, p]`.

    `inputs[T, d_in]` and `output_gradients[T, d_out]` hold packed tokens, of which document `d` owns
    those from `offsets[d]` up to `offsets[d + 1]`. The projections are `[d_in, p]` and `[d_out, p]`.
    An empty document gives zeros, and a non-finite value spoils only its own document.
    """
    require_projectable(inputs, output_gradients, input_projection, output_projection)
    require_one_device(inputs, offsets)
    if offsets.dtype != torch.int64 or offsets.ndim != 1 or len(offsets) == 0:
        raise ValueError(f"offsets must be int64 [D + 1], not {offsets.dtype} {list(offsets.shape)}")
    side = input_projection.shape[1]
    if len(offsets) == 1 or side == 0:
        return inputs.new_zeros((len(offsets) - 1, side, side), dtype=torch.float32)
    return SKETCH(inputs, output_gradients, input_projection, output_projection, offsets, tile=tile_for(side))


def sketch_torch(
    inputs: Tensor,
    output_gradients: Tensor,
    input_projection: Tensor,
    output_projection: Tensor,
    offsets: Tensor,
) -> Tensor:
    bounds = offsets.tolist()
    lengths = [end - start for start, end in pairwise(bounds)]
    if bounds[0] < 0 or bounds[-1] > len(inputs) or min(lengths) < 0:
        raise ValueError(f"offsets must not decrease, and must lie between 0 and {len(inputs)}")
    owned = slice(bounds[0], bounds[-1])
    left = project(output_gradients[owned], output_projection)
    right = project(inputs[owned], input_projection)
    if min(lengths) == max(lengths):
        shape = (len(lengths), lengths[0], left.shape[1])
        return torch.bmm(left.view(shape).mT, right.view(shape))
    return _sum_ragged(left, right, tuple(lengths))


def _sum_ragged(left: Tensor, right: Tensor, lengths: tuple[int, ...]) -> Tensor:
    tokens, owners = _pieces(lengths, left.device)

    def in_pieces(projected: Tensor) -> Tensor:
        return pad(projected, (0, 0, 0, 1)).index_select(0, tokens.flatten()).unflatten(0, tokens.shape)

    sums = torch.bmm(in_pieces(left).mT, in_pieces(right))
    return (
        sums.new_zeros((len(lengths), sums[0].numel()))
        .index_add_(0, owners, sums.flatten(1))
        .view(-1, *sums.shape[1:])
    )


@lru_cache(maxsize=1)  # Every layer of a pass has the same documents.
def _pieces(lengths: tuple[int, ...], device: torch.device) -> tuple[Tensor, Tensor]:
    """Cuts documents into pieces of the mean length, so that padding at most doubles the work.

    Returns each piece's tokens, where one past the last token is padding, and each piece's document.
    """
    total, tokens, owners = sum(lengths), [], []
    size = ceil_div(total, len(lengths))
    for document, (start, end) in enumerate(pairwise(accumulate(lengths, initial=0))):
        for first in range(start, end, size):
            tokens.append([token if token < end else total for token in range(first, first + size)])
            owners.append(document)
    return torch.tensor(tokens, device=device), torch.tensor(owners, device=device)


def sketch_triton(
    inputs: Tensor,
    output_gradients: Tensor,
    input_projection: Tensor,
    output_projection: Tensor,
    offsets: Tensor,
    config: Config | None = None,
) -> Tensor:
    document_count, side = len(offsets) - 1, input_projection.shape[1]
    # Several programs share a document, or a batch of few documents would leave the card idle. Their
    # sums are added afterwards, not atomically, so that results repeat exactly.
    # With larger blocks the spare shares write zeros, so every config fills the same `sums`.
    shares = min(max(ceil_div(len(inputs), document_count * FEWEST_TOKENS), 1), MOST_SHARES)
    sums = inputs.new_empty((document_count, shares, side, side), dtype=torch.float32)
    tile = tile_for(side)
    KERNEL.launch(
        lambda _: (document_count, shares, ceil_div(side, tile) ** 2),
        inputs.contiguous(),
        output_gradients.contiguous(),
        input_projection.contiguous(),
        output_projection.contiguous(),
        offsets.contiguous(),
        sums,
        len(inputs),
        inputs.shape[1],
        output_gradients.shape[1],
        side,
        rows=len(inputs),
        tile=tile,
        config=config,
        project=jit(project_tile),
        enable_fp_fusion=True,
    )
    return sums.sum(dim=1)


def sketch_kernel(
    inputs: tl.tensor,
    output_gradients: tl.tensor,
    input_projection: tl.tensor,
    output_projection: tl.tensor,
    offsets: tl.tensor,
    sums: tl.tensor,
    token_count: int,
    d_in: int,
    d_out: int,
    side: int,
    size_class: int,
    project: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
) -> None:
    """Triton: one tile of one document's sketch, summed over one share of its tokens."""
    document = tl.program_id(0).to(tl.int64)
    share, shares = tl.program_id(1), tl.num_programs(1)
    rows = tl.program_id(2) // tl.cdiv(side, TILE) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(2) % tl.cdiv(side, TILE) * TILE + tl.arange(0, TILE)
    # Clamped, because checking them on the host would make every call wait for the card.
    first = tl.maximum(tl.load(offsets + document), 0)
    end = tl.minimum(tl.load(offsets + document + 1), token_count)

    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(first + share * BLOCK_ROWS, end, shares * BLOCK_ROWS):
        tokens = start + tl.arange(0, BLOCK_ROWS).to(tl.int64)
        left = project(output_gradients, output_projection, tokens, end, rows, side, d_out, BLOCK_WIDTH)
        right = project(inputs, input_projection, tokens, end, columns, side, d_in, BLOCK_WIDTH)
        total = tl.dot(tl.trans(left), right, total, input_precision="tf32x3")

    tl.store(
        sums + ((document * shares + share) * side + rows[:, None]) * side + columns[None, :],
        total,
        mask=(rows < side)[:, None] & (columns < side)[None, :],
    )


def _example(dtype: torch.dtype, tile: int) -> tuple[Tensor, ...]:
    return *example_operands(dtype, tile), torch.tensor([2, 3, 3, 138, 149])


def _configs(tile: int) -> list[Config]:
    """A program also holds its tile of the sketch, so longer loads or more tokens spill registers."""
    if tile == 64:
        return [Config(FEWEST_TOKENS, 256, 8, 3), Config(32, 128, 8, 4)]
    return [Config(FEWEST_TOKENS, 128, 4, 6), Config(32, 128, 4, 6), Config(64, 128, 4, 6)]


KERNEL = TunedKernel(sketch_kernel, _configs, widths=("d_in", "d_out", "side"))
SKETCH = Operation("sketch", sketch_torch, sketch_triton, _example, KERNEL.configs)
