"""The stored sketches most similar to each query, found in one pass over them.

The PyTorch form keeps a running top-k. It scans growing stretches of rows, and keeps only the *contenders*:
the rows that beat a query's k-th best score so far. On a GPU each stretch would wait for the host, so the
Triton form scores every row in one launch, and then sorts only the groups of rows whose best is highest.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from attribution_kernels.dispatch import Operation, require_one_device
from attribution_kernels.integer_products import INT32_TERMS, integer_products, product_bounds
from attribution_kernels.tuning import Config, TunedKernel, ceil_div, tile_for

if TYPE_CHECKING:
    import triton.language as tl

# Untuned. A short first stretch sets the floors, after which few rows contend.
FIRST_STRETCH = 4096
STRETCH_GROWTH = 16
# Untuned. Bounds the memory of a stretch in which every row contends for every query.
MOST_CONTENDERS = 2**22
# On a CPU, longer stretches leave the cache, and fresh pages for their scores cost a tenth of the scan.
MOST_CPU_CONTENDERS = 2**17
GROUP_ROWS = 64


def top_k(
    query_codes: Tensor,
    query_scales: Tensor,
    codes: Tensor,
    scales: Tensor,
    k: int,
    eligible: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The fp32 `scores` and int64 `rows` of each query's best sketches, both `[Q, min(k, eligible rows)]`.

    A score is the exact dot product of two rows of int8 codes, times both their scales. The best comes
    first, and of equals the lower row. `codes` is only read, so it may lie over a read-only memory map.
    Raises ValueError if the scale of a query or of an eligible row could make a score non-finite.
    """
    if eligible is None:
        eligible = codes.new_ones(codes.shape[:1], dtype=torch.bool)
    _require_scannable(query_codes, query_scales, codes, scales, k, eligible)
    query_scales, scales = query_scales.float(), scales.float()
    query_count, width = query_codes.shape
    k = min(k, int(eligible.count_nonzero()))
    if k == 0 or query_count == 0:
        return scales.new_empty((query_count, k)), scales.new_empty((query_count, k), dtype=torch.int64)
    # NaN has no rank, and minus infinity marks the places that no row has filled.
    if not (
        _stays_finite(query_scales, scales, width) or _stays_finite(query_scales, scales[eligible], width)
    ):
        raise ValueError("scales must be finite, and small enough that no score can overflow fp32")
    return TOP_K(query_codes, query_scales, codes, scales, k, eligible, tile=tile_for(query_count))


def _require_scannable(
    query_codes: Tensor, query_scales: Tensor, codes: Tensor, scales: Tensor, k: int, eligible: Tensor
) -> None:
    tensors = (query_codes, query_scales, codes, scales, eligible)
    if (
        (query_codes.ndim, codes.ndim) != (2, 2)
        or not query_codes.shape[1] == codes.shape[1] > 0
        or query_scales.shape != query_codes.shape[:1]
        or not scales.shape == eligible.shape == codes.shape[:1]
    ):
        shapes = [list(tensor.shape) for tensor in tensors]
        raise ValueError(f"expected the shapes [Q, W], [Q], [N, W], [N], [N] with W > 0, not {shapes}")
    dtypes = (query_codes.dtype, codes.dtype, eligible.dtype)
    if dtypes != (torch.int8, torch.int8, torch.bool):
        raise ValueError(f"both sets of codes must be int8 and eligible must be bool, not {dtypes}")
    if k < 0:
        raise ValueError(f"k must not be negative, but is {k}")
    require_one_device(*tensors)


def _stays_finite(query_scales: Tensor, scales: Tensor, width: int) -> bool:
    largest_scale = torch.stack(scales.aminmax()).abs().max()
    return bool((128**2 * width * query_scales.abs().max() * largest_scale).isfinite())


def top_k_torch(
    query_codes: Tensor, query_scales: Tensor, codes: Tensor, scales: Tensor, k: int, eligible: Tensor
) -> tuple[Tensor, Tensor]:
    best_scores = scales.new_full((len(query_codes), k), -math.inf)
    best_rows = torch.zeros_like(best_scores, dtype=torch.int64)
    longest = max(
        (MOST_CPU_CONTENDERS if codes.is_cpu else MOST_CONTENDERS) // len(query_codes), FIRST_STRETCH
    )
    start, length = 0, FIRST_STRETCH
    while start < len(codes):
        stretch = slice(start, start + length)
        scores, rows = _contenders(
            query_codes, query_scales, codes[stretch], scales[stretch], eligible[stretch], best_scores
        )
        # Contenders come in row order, so a stable sort gives ties to the lower row.
        scores, order = torch.cat([best_scores, scores], dim=1).sort(dim=1, descending=True, stable=True)
        best_scores = scores[:, :k].contiguous()
        best_rows = torch.cat([best_rows, start + rows], dim=1).gather(1, order[:, :k])
        start, length = start + length, min(length * STRETCH_GROWTH, longest)
    return best_scores, best_rows


def _contenders(
    query_codes: Tensor, query_scales: Tensor, codes: Tensor, scales: Tensor, eligible: Tensor, best: Tensor
) -> tuple[Tensor, Tensor]:
    def contending(scores: Tensor) -> Tensor:
        return ((scores > best[:, -1:]).any(dim=0) & eligible).nonzero()[:, 0]

    if len(codes) > 2 * best.shape[1] and (bounds := product_bounds(query_codes, codes)):
        # Only rows that might beat a floor, and that k others do not surely beat, are multiplied exactly.
        (estimates, errors), factors = bounds, query_scales[:, None] * scales
        estimates, errors = estimates.mul_(factors), errors.mul_(factors.abs_())
        rows = contending(estimates + errors)
        estimates, errors = estimates[:, rows], errors[:, rows]
        assured = torch.cat([best, estimates - errors], dim=1).topk(best.shape[1]).values[:, -1:]
        rows = rows[(estimates + errors >= assured).any(dim=0)]
        products = torch.cat(
            [integer_products(query_codes, codes[part]) for part in rows.split(FIRST_STRETCH)], 1
        )
    else:
        products = integer_products(query_codes, codes)
        rows = contending(products * query_scales[:, None] * scales)
        products = products[:, rows]
    return products.mul_(query_scales[:, None]).mul_(scales[rows]), rows.expand(len(products), -1)


def top_k_triton(
    query_codes: Tensor,
    query_scales: Tensor,
    codes: Tensor,
    scales: Tensor,
    k: int,
    eligible: Tensor,
    config: Config | None = None,
) -> tuple[Tensor, Tensor]:
    (query_count, width), row_count = query_codes.shape, len(codes)
    if width > INT32_TERMS:  # The kernel's int32 sums could wrap.
        return top_k_torch(query_codes, query_scales, codes, scales, k, eligible)
    tile, stored = tile_for(query_count), [it.contiguous() for it in (codes, scales, eligible)]
    padded_count, found = ceil_div(row_count, GROUP_ROWS) * GROUP_ROWS, []
    for start in range(0, query_count, tile):  # Each tile reads the codes anyway, and this bounds `scores`.
        queries = [it[start : start + tile].contiguous() for it in (query_codes, query_scales)]
        scores = scales.new_empty((len(queries[0]), padded_count))
        KERNEL.launch(
            lambda block: (ceil_div(padded_count, block),),
            *queries,
            *stored,
            scores,
            *scores.shape,
            row_count,
            width,
            rows=row_count,
            tile=tile,
            config=config,
            enable_fp_fusion=False,
        )
        found.append(_highest(scores, k))
    best_scores, best_rows = map(torch.cat, zip(*found, strict=True))
    return best_scores, best_rows


def _highest(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k best rows lie in the k groups with the best peaks. Stable sorts give ties to the lower row."""
    peaks = scores.unflatten(1, (-1, GROUP_ROWS)).amax(2)
    groups = peaks.argsort(dim=1, descending=True, stable=True)[:, :k].sort().values
    rows = (groups[..., None] * GROUP_ROWS + torch.arange(GROUP_ROWS, device=scores.device)).flatten(1)
    best, order = scores.gather(1, rows).sort(dim=1, descending=True, stable=True)
    return best[:, :k], rows.gather(1, order[:, :k])


def scores_kernel(
    query_codes: tl.tensor,
    query_scales: tl.tensor,
    codes: tl.tensor,
    scales: tl.tensor,
    eligible: tl.tensor,
    scores: tl.tensor,
    query_count: int,
    padded_count: int,
    row_count: int,
    width: int,
    size_class: int,
    TILE: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
) -> None:
    """Triton: one block of rows' scores. Those of ineligible rows and of the padding are minus infinity."""
    rows = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    queries = tl.arange(0, TILE).to(tl.int64)
    is_row, is_query = rows < row_count, queries < query_count

    products = tl.zeros((BLOCK_ROWS, TILE), tl.int32)
    for start in range(0, width, BLOCK_WIDTH):
        features = start + tl.arange(0, BLOCK_WIDTH)
        code_tile = tl.load(
            codes + rows[:, None] * width + features[None, :],
            mask=is_row[:, None] & (features < width)[None, :],
            other=0,
        )
        query_tile = tl.load(
            query_codes + queries[None, :] * width + features[:, None],
            mask=is_query[None, :] & (features < width)[:, None],
            other=0,
        )
        products = tl.dot(code_tile, query_tile, products, out_dtype=tl.int32)

    scaled = products.to(tl.float32) * tl.load(query_scales + queries, mask=is_query, other=0.0)[None, :]
    scaled *= tl.load(scales + rows, mask=is_row, other=0.0)[:, None]
    is_eligible = tl.load(eligible + rows, mask=is_row, other=0) != 0
    tl.store(
        scores + queries[None, :] * padded_count + rows[:, None],
        tl.where(is_eligible[:, None], scaled, float("-inf")),
        mask=is_query[None, :] & (rows < padded_count)[:, None],
    )


def _example(dtype: torch.dtype, tile: int) -> tuple[Tensor | int, ...]:
    """More groups of rows than k. The rows repeat, so that scores tie."""
    generator = torch.Generator().manual_seed(0)
    codes = torch.randint(-128, 128, (900, 304), generator=generator, dtype=dtype)
    scales = torch.rand(len(codes), generator=generator, dtype=torch.float32)
    rows = torch.randint(len(codes), (60 * GROUP_ROWS + 7,), generator=generator)
    eligible = torch.rand(len(rows), generator=generator) < 0.8
    return codes[: tile - 1], scales[: tile - 1], codes[rows], scales[rows], 50, eligible


def _configs(tile: int) -> list[Config]:
    """Long loads, or a deeper pipeline. Blocks of more rows were no quicker on an H100."""
    return [Config(64, 256, 4, 3), Config(64, 128, 4, 4)]


KERNEL = TunedKernel(scores_kernel, _configs, widths=("width",))
TOP_K = Operation("top_k", top_k_torch, top_k_triton, _example, KERNEL.configs)
