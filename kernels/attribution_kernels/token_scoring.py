"""Each token's share of the inner product between a weight gradient and a low-rank query."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from attribution_kernels.dispatch import Operation
from attribution_kernels.projection import (
    FEWEST_TOKENS,
    example_operands,
    project,
    project_tile,
    require_projectable,
)
from attribution_kernels.tuning import Config, TunedKernel, ceil_div, jit, tile_for

if TYPE_CHECKING:
    import triton.language as tl


def token_scores(
    inputs: Tensor, output_gradients: Tensor, input_factors: Tensor, output_factors: Tensor
) -> Tensor:
    """Each token's share of `<weight_gradient, output_factors @ input_factors.T>`, as fp32 `[T]`.

    The shapes are `[T, d_in]`, `[T, d_out]`, `[d_in, r]` and `[d_out, r]`. Neither the gradient nor the
    query is formed. A non-finite input or output gradient spoils only its own token.
    """
    require_projectable(inputs, output_gradients, input_factors, output_factors)
    rank = input_factors.shape[1]
    if len(inputs) == 0 or rank == 0:
        return inputs.new_zeros(len(inputs), dtype=torch.float32)
    return TOKEN_SCORES(inputs, output_gradients, input_factors, output_factors, tile=tile_for(rank))


def token_scores_torch(
    inputs: Tensor, output_gradients: Tensor, input_factors: Tensor, output_factors: Tensor
) -> Tensor:
    return project(inputs, input_factors).mul_(project(output_gradients, output_factors)).sum(dim=1)


def token_scores_triton(
    inputs: Tensor,
    output_gradients: Tensor,
    input_factors: Tensor,
    output_factors: Tensor,
    config: Config | None = None,
) -> Tensor:
    token_count, rank = len(inputs), input_factors.shape[1]
    tile = tile_for(rank)
    sums = inputs.new_empty((ceil_div(rank, tile), token_count), dtype=torch.float32)
    KERNEL.launch(
        lambda block: (ceil_div(token_count, block), len(sums)),
        inputs.contiguous(),
        output_gradients.contiguous(),
        input_factors.contiguous(),
        output_factors.contiguous(),
        sums,
        token_count,
        inputs.shape[1],
        output_gradients.shape[1],
        rank,
        rows=token_count,
        tile=tile,
        config=config,
        project=jit(project_tile),
        enable_fp_fusion=True,
    )
    return sums.sum(dim=0)


def token_scores_kernel(
    inputs: tl.tensor,
    output_gradients: tl.tensor,
    input_factors: tl.tensor,
    output_factors: tl.tensor,
    sums: tl.tensor,
    token_count: int,
    d_in: int,
    d_out: int,
    rank: int,
    size_class: int,
    project: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
) -> None:
    """Triton: one block of tokens' scores, summed over one tile of the factors."""
    tokens = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    part = tl.program_id(1)
    factors = part * TILE + tl.arange(0, TILE)
    left = project(output_gradients, output_factors, tokens, token_count, factors, rank, d_out, BLOCK_WIDTH)
    right = project(inputs, input_factors, tokens, token_count, factors, rank, d_in, BLOCK_WIDTH)
    scores = tl.sum(left * right, axis=1)
    tl.store(sums + part.to(tl.int64) * token_count + tokens, scores, mask=tokens < token_count)


def _configs(tile: int) -> list[Config]:
    """Small blocks let few tokens fill a card. Large ones read the factors less often."""
    if tile == 64:  # With 4 warps it spills registers on sm_90.
        return [Config(FEWEST_TOKENS, 256, 8, 3), Config(64, 128, 8, 4)]
    return [Config(FEWEST_TOKENS, 512, 4, 3), Config(32, 256, 4, 4), Config(64, 256, 4, 3)]


KERNEL = TunedKernel(token_scores_kernel, _configs, widths=("d_in", "d_out", "rank"))
TOKEN_SCORES = Operation(
    "token_scores", token_scores_torch, token_scores_triton, example_operands, KERNEL.configs
)
