"""Late interaction (MaxSim, as in ColBERT): each query vector's best token in each document."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from attribution_kernels.dispatch import Operation, require_one_device
from attribution_kernels.projection import FLOAT_DTYPES, project
from attribution_kernels.tuning import MOST_SHARES, Config, TunedKernel, ceil_div, tile_for

if TYPE_CHECKING:
    import triton.language as tl

# Untuned. The most values that the PyTorch form holds in one block of tokens and their products.
BLOCK_VALUES = 2**22


def best_matches(
    queries: Tensor,
    tokens: Tensor,
    weights: Tensor,
    offsets: Tensor,
    *,
    discount: tuple[Tensor, Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """fp32 `scores[q, k] = max(0, max_t weights[t] * <queries[q], tokens[t]>)`, and int64 `places[q, k]`.

    The shapes are `[Q, d]`, `[T, d]`, `[T]` and `[D + 1]`. Document `k` owns the tokens `t` from
    `offsets[k]` up to `offsets[k + 1]`. A place is the first `t` to attain the score, or -1 if that is 0.
    A product that is NaN counts as infinite, so that it shows, and its place names the token.

    `discount` is `(query_factors[Q], token_factors[T])`. It multiplies each product by
    `min(1, query_factors[q] * token_factors[t])`, a weight for each pair that needs no `[Q, T]` matrix.
    """
    _require_matchable(queries, tokens, weights, offsets)
    if discount is not None:
        _require_discount(queries, tokens, discount)
    if queries.numel() == 0 or len(tokens) == 0 or len(offsets) == 1:
        return _no_matches(len(queries), len(offsets) - 1, queries.device)
    return BEST_MATCHES(queries, tokens, weights, offsets, *(discount or ()), tile=tile_for(len(queries)))


def _require_matchable(queries: Tensor, tokens: Tensor, weights: Tensor, offsets: Tensor) -> None:
    if queries.ndim != 2 or weights.ndim != 1 or tokens.shape != (len(weights), queries.shape[1]):
        shapes = [list(tensor.shape) for tensor in (queries, tokens, weights)]
        raise ValueError(f"expected the shapes [Q, d], [T, d], [T], not {shapes}")
    if queries.dtype != tokens.dtype or not {queries.dtype, weights.dtype} <= set(FLOAT_DTYPES):
        dtypes = [tensor.dtype for tensor in (queries, tokens, weights)]
        raise ValueError(f"expected fp32, fp16 or bf16, and one dtype for queries and tokens, not {dtypes}")
    if offsets.dtype != torch.int64 or offsets.ndim != 1 or len(offsets) == 0:
        raise ValueError(f"offsets must be int64 [D + 1], not {offsets.dtype} {list(offsets.shape)}")
    require_one_device(queries, tokens, weights, offsets)


def _require_discount(queries: Tensor, tokens: Tensor, discount: tuple[Tensor, Tensor]) -> None:
    if (shapes := [list(factors.shape) for factors in discount]) != [[len(queries)], [len(tokens)]]:
        raise ValueError(f"expected a discount of the shapes [{len(queries)}], [{len(tokens)}], not {shapes}")
    if not set(dtypes := [factors.dtype for factors in discount]) <= set(FLOAT_DTYPES):
        raise ValueError(f"expected a discount whose dtypes are fp32, fp16 or bf16, not {dtypes}")
    require_one_device(queries, *discount)


def _no_matches(rows: int, columns: int, device: torch.device) -> tuple[Tensor, Tensor]:
    scores = torch.zeros((rows, columns), dtype=torch.float32, device=device)
    return scores, torch.full_like(scores, -1, dtype=torch.int64)


def best_matches_torch(
    queries: Tensor, tokens: Tensor, weights: Tensor, offsets: Tensor, *discount: Tensor
) -> tuple[Tensor, Tensor]:
    first, end = int(offsets[0]), int(offsets[-1])
    if first < 0 or end > len(tokens) or (offsets.diff() < 0).any():
        raise ValueError(f"offsets must not decrease, and must lie between 0 and {len(tokens)}")
    # Widened, because products rounded to bf16 would tie and move the places.
    matrix = queries.float().T.contiguous()
    scores, places = _no_matches(len(offsets) - 1, len(queries), queries.device)
    step = max(1, BLOCK_VALUES // sum(queries.shape))
    for start in range(first, end, step):
        block = slice(start, min(start + step, end))
        products = project(tokens[block].float(), matrix).mul_(weights[block, None])
        if discount:
            query_factors, token_factors = discount
            products.mul_(token_factors[block].float().outer(query_factors.float()).clamp_(max=1))
        products.nan_to_num_(nan=torch.inf, posinf=torch.inf)
        indices = torch.arange(block.start, block.stop, device=tokens.device)
        owners = torch.searchsorted(offsets.contiguous(), indices, right=True) - 1
        documents, owners = owners.unique_consecutive(return_inverse=True)
        spread = owners[:, None].expand_as(products)
        earlier = scores[documents]
        best = earlier.scatter_reduce(0, spread, products, "amax")
        attaining = torch.where(products == best[owners], indices[:, None], end)
        firsts = torch.full_like(best, end, dtype=torch.int64).scatter_reduce_(0, spread, attaining, "amin")
        places[documents] = torch.where(best > earlier, firsts, places[documents])
        scores[documents] = best
    return scores.T.contiguous(), places.T.contiguous()


def best_matches_triton(
    queries: Tensor,
    tokens: Tensor,
    weights: Tensor,
    offsets: Tensor,
    *discount: Tensor,
    config: Config | None = None,
) -> tuple[Tensor, Tensor]:
    document_count, tile = len(offsets) - 1, tile_for(len(queries))
    # Ones for no discount, so that one compiled kernel serves every call.
    query_factors, token_factors = discount or (weights.new_ones(len(queries)), torch.ones_like(weights))
    # A score's bits above its place's complement. So the largest is the best and first, and 0 is no match.
    packed = offsets.new_zeros((len(queries), document_count))

    def grid(block: int) -> tuple[int, int, int]:
        """Several programs share a document, or a few long documents would leave the card idle."""
        shares = min(ceil_div(len(tokens), document_count * block), MOST_SHARES)
        return document_count, shares, ceil_div(len(queries), tile)

    KERNEL.launch(
        grid,
        queries.contiguous(),
        tokens.contiguous(),
        weights.float().contiguous(),
        offsets.contiguous(),
        query_factors.float().contiguous(),
        token_factors.float().contiguous(),
        packed,
        len(queries),
        len(tokens),
        tokens.shape[1],
        rows=len(tokens),
        tile=tile,
        config=config,
        enable_fp_fusion=True,
    )
    return packed.view(torch.float32)[:, 1::2], (~packed.view(torch.int32)[:, ::2]).long()


def best_matches_kernel(
    queries: tl.tensor,
    tokens: tl.tensor,
    weights: tl.tensor,
    offsets: tl.tensor,
    query_factors: tl.tensor,
    token_factors: tl.tensor,
    packed: tl.tensor,
    query_count: int,
    token_count: int,
    width: int,
    size_class: int,
    TILE: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
) -> None:
    """Triton: the best of one share of a document's tokens, for one tile of the queries."""
    document, share, shares = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    columns = tl.program_id(2).to(tl.int64) * TILE + tl.arange(0, TILE)
    is_query = columns < query_count
    # Clamped, because checking them on the host would make every call wait for the card.
    first = tl.maximum(tl.load(offsets + document), 0)
    end = tl.minimum(tl.load(offsets + document + 1), token_count)

    for start in range(first + share * BLOCK_ROWS, end, shares * BLOCK_ROWS):
        rows = start + tl.arange(0, BLOCK_ROWS).to(tl.int64)
        is_row = rows < end
        products = tl.zeros((BLOCK_ROWS, TILE), tl.float32)
        for feature in range(0, width, BLOCK_WIDTH):
            features = feature + tl.arange(0, BLOCK_WIDTH)
            token_tile = tl.load(
                tokens + rows[:, None] * width + features[None, :],
                mask=is_row[:, None] & (features < width)[None, :],
                other=0.0,
            )
            query_tile = tl.load(
                queries + columns[None, :] * width + features[:, None],
                mask=is_query[None, :] & (features < width)[:, None],
                other=0.0,
            )
            products = tl.dot(token_tile, query_tile, products, input_precision="tf32x3")

        products *= tl.load(weights + rows, mask=is_row, other=0.0)[:, None]
        discount = tl.load(token_factors + rows, mask=is_row, other=0.0)[:, None]
        discount *= tl.load(query_factors + columns, mask=is_query, other=0.0)[None, :]
        products *= tl.where(discount > 1, 1.0, discount)  # `tl.minimum` would hide a NaN.
        products = tl.where(products == products, products, float("inf"))
        products = tl.where(is_row[:, None], products, 0.0)
        peak, row = tl.max(products, axis=0, return_indices=True, return_indices_tie_break_left=True)
        # Positive floats are ordered as their bits are, and a maximum is the same in any order.
        match = peak.to(tl.int32, bitcast=True).to(tl.int64) << 32 | (
            ~(start + row.to(tl.int64)) & (2**32 - 1)
        )
        cells = packed + columns * tl.num_programs(0) + document
        tl.atomic_max(cells, match, mask=is_query & (peak > 0), sem="relaxed")


def _example(dtype: torch.dtype, tile: int) -> tuple[Tensor, ...]:
    generator = torch.Generator().manual_seed(0)
    queries, tokens = (torch.randn((rows, 304), generator=generator).to(dtype) for rows in (tile - 1, 150))
    discount = (2 * torch.rand(len(rows), generator=generator) for rows in (queries, tokens))
    return (
        queries,
        tokens,
        torch.randn(150, generator=generator),
        torch.tensor([2, 3, 3, 138, 149]),
        *discount,
    )


def _configs(tile: int) -> list[Config]:
    """Loads of 256 bytes are a sixth quicker on an H100, but spill registers in fp32."""
    return [Config(32, 128, 4, 4), Config(64, 128, 4, 4)]


KERNEL = TunedKernel(best_matches_kernel, _configs, widths=("width",))
BEST_MATCHES = Operation("best_matches", best_matches_torch, best_matches_triton, _example, KERNEL.configs)
