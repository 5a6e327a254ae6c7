"""Exact dot products of int8 codes in PyTorch, by the quickest route that the processor gets right."""

from functools import cache

import torch
from torch import Tensor

from attribution_kernels.tuning import ceil_div

# A product of two codes is at most 2**14, so int32 holds the sum of this many, with a bit to spare,
INT32_TERMS = 2**16
# and fp32, whose integers are exact up to 2**24, the sum of this many.
FP32_TERMS = 2**10

# On one Zen 5 core, the int8 matrix-vector product reads 22 GB/s and the matrix product 5.6 GB/s.
MOST_QUERIES_ONE_BY_ONE = 3
# Codes that stay in cache between queries. Flat within 10% from 0.5 to 8 MB on that core.
CACHED_CODES = 2**22
# Codes widened to fp32 at a time. On that core 0.5 MB is as quick as 2 MB, and 8 MB under half as quick.
WIDENED_CODES = 2**20
# PyTorch's mixed int8 product loads this many codes at a time, and does not mask the last load.
VECTOR_CODES = 32
# With AVX-512 it also crashes on codes that start off such a boundary, as those in a mapped file may.
ALIGNMENT = 16


def integer_products(query_codes: Tensor, codes: Tensor) -> Tensor:
    """`query_codes[Q, W] @ codes[N, W].T`, summed exactly and then rounded once to fp32."""
    return (products_in_int8 if _is_native(codes) else products_in_fp32)(query_codes, codes)


def product_bounds(query_codes: Tensor, codes: Tensor) -> tuple[Tensor, Tensor] | None:
    """Estimates of `integer_products` and how far off each may be, where they are much quicker to get."""
    width = codes.shape[1]
    if not codes.is_cpu or width % VECTOR_CODES or not codes.is_contiguous() or _is_native(codes):
        return None
    if codes.data_ptr() % ALIGNMENT:
        codes = codes.clone()
    ones = torch.ones(len(codes), dtype=torch.bfloat16)
    estimates = torch._weight_int8pack_mm(query_codes.bfloat16().contiguous(), codes, ones).float()
    # The sums are made in fp32, and rounded to bf16 at the end. Each addition errs by 2**-24 of its result.
    summing = query_codes.float().abs().sum(1, keepdim=True) * 128 * width * 2**-24
    return estimates, estimates.abs().mul_(2**-7).add_(summing)


def _is_native(codes: Tensor) -> bool:
    fits = codes.is_cpu and 1 < codes.shape[1] <= INT32_TERMS
    return fits and bool(torch.backends.mkldnn.enabled) and has_exact_int8_products()


@cache
def has_exact_int8_products() -> bool:
    """Without VNNI, `torch._int_mm` is either a slow loop or a GEMM whose 16-bit pair sums saturate."""
    if not (torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx512_vnni")):
        return False
    # oneDNN may be held to older instructions than the processor has, so try the values that saturate.
    codes = torch.full((64, 256), 127, dtype=torch.int8)
    return all(bool((products_in_int8(codes[:count], codes) == 256 * 127**2).all()) for count in (1, 16))


def products_in_int8(query_codes: Tensor, codes: Tensor) -> Tensor:
    query_count, width = query_codes.shape
    if query_count > MOST_QUERIES_ONE_BY_ONE:
        return torch._int_mm(codes.contiguous(), query_codes.contiguous().T).T.float()
    products = codes.new_empty((query_count, len(codes), 1), dtype=torch.int32)
    columns = [query[None, :].T for query in query_codes.contiguous()]
    block_rows = len(codes) if query_count == 1 else ceil_div(CACHED_CODES, width)
    for start in range(0, len(codes), block_rows):
        rows = slice(start, start + block_rows)
        block = codes[rows].contiguous()
        for query, column in enumerate(columns):
            torch._int_mm(block, column, out=products[query, rows])
    return products[:, :, 0].float()


def products_in_fp32(query_codes: Tensor, codes: Tensor) -> Tensor:
    products = codes.new_zeros((len(query_codes), len(codes)), dtype=torch.int64)
    queries = query_codes.float().split(FP32_TERMS, dim=1)
    # A GPU has no cache to fit, and pays for every launch. 64 is untuned.
    block_rows = WIDENED_CODES // FP32_TERMS * (1 if codes.is_cpu else 64)
    for start in range(0, len(codes), block_rows):
        rows = slice(start, start + block_rows)
        for query_part, code_part in zip(queries, codes[rows].split(FP32_TERMS, dim=1), strict=True):
            products[:, rows] += (query_part @ code_part.float().T).long()
    return products.float()
