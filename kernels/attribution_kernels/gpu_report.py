"""Checks every Triton kernel on a card, and times it against PyTorch and the card's bandwidth."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor

from attribution_kernels.dispatch import Operation, require_match
from attribution_kernels.matching import BEST_MATCHES
from attribution_kernels.projection import FLOAT_DTYPES
from attribution_kernels.scanning import TOP_K
from attribution_kernels.sketching import SKETCH
from attribution_kernels.token_scoring import TOKEN_SCORES
from attribution_kernels.tuning import TILES

Variant = tuple[Operation[Any], torch.dtype, int]

VARIANTS: list[Variant] = [
    *product([SKETCH, TOKEN_SCORES], FLOAT_DTYPES, TILES),
    *product([BEST_MATCHES], FLOAT_DTYPES, TILES),
    *product([TOP_K], [torch.int8], TILES),
]


class Sizes(NamedTuple):
    tokens: int
    d_in: int
    d_out: int
    rows: int
    width: int


# The widest module of an 8B model, and 4 GB of sketches.
FULL = Sizes(tokens=8192, d_in=4096, d_out=14336, rows=2**20, width=4096)
TINY = Sizes(tokens=64, d_in=32, d_out=48, rows=80, width=32)


@dataclass(frozen=True)
class Workload:
    """One call of an operation, and the plain PyTorch that someone would write in its place."""

    label: str
    operation: Operation[Any]
    plain: Callable[..., Any]
    arguments: tuple[Any, ...]


def plain_sketch(inputs: Tensor, gradients: Tensor, right: Tensor, left: Tensor, offsets: Tensor) -> Tensor:
    """For documents of equal length, which is PyTorch's best case."""
    shape = (len(offsets) - 1, -1, left.shape[1])
    return (gradients @ left).float().view(shape).mT @ (inputs @ right).float().view(shape)


def plain_token_scores(inputs: Tensor, gradients: Tensor, right: Tensor, left: Tensor) -> Tensor:
    return ((gradients @ left).float() * (inputs @ right).float()).sum(dim=1)


def plain_best_matches(
    queries: Tensor, tokens: Tensor, weights: Tensor, offsets: Tensor, *discount: Tensor
) -> tuple[Tensor, Tensor]:
    """For documents of equal length, which is PyTorch's best case."""
    products = (queries @ tokens.T).float() * weights * torch.outer(*discount).clamp(max=1)
    scores, places = products.view(len(queries), len(offsets) - 1, -1).max(dim=2)
    return scores.clamp(min=0), torch.where(scores > 0, places + offsets[:-1], -1)


def plain_top_k(
    query_codes: Tensor, query_scales: Tensor, codes: Tensor, scales: Tensor, k: int, eligible: Tensor
) -> tuple[Tensor, Tensor]:
    # cuBLAS multiplies int8 only by a multiple of 8 columns.
    padded = torch.nn.functional.pad(query_codes, (0, 0, 0, -len(query_codes) % 8))
    scores = torch._int_mm(codes, padded.T).T[: len(query_codes)] * query_scales[:, None] * scales
    return scores.masked_fill(~eligible, -torch.inf).topk(k)


def workloads(device: torch.device, sizes: Sizes) -> Iterator[Workload]:
    for dtype in (torch.bfloat16, torch.float32):
        yield from _token_workloads(device, dtype, sizes.tokens, sizes.d_in, sizes.d_out)
    yield from _scan_workloads(device, sizes.rows, sizes.width)


def _token_workloads(
    device: torch.device, dtype: torch.dtype, tokens: int, d_in: int, d_out: int
) -> Iterator[Workload]:
    inputs, gradients, right, left = (
        torch.randn(shape, device=device, dtype=dtype)
        for shape in [(tokens, d_in), (tokens, d_out), (d_in, 32), (d_out, 32)]
    )
    shape = f"{tokens} x {d_in} x {d_out}"
    for documents in (1, 32):
        offsets = torch.arange(documents + 1, device=device) * (tokens // documents)
        operands = (inputs, gradients, right.sign(), left.sign(), offsets)
        yield Workload(f"{shape}, D={documents}", SKETCH, plain_sketch, operands)
    yield Workload(f"{shape}, r=32", TOKEN_SCORES, plain_token_scores, (inputs, gradients, right, left))

    # Whole numbers sum exactly in any order, so that no near tie can move a place.
    vectors = inputs.round()
    offsets = torch.arange(33, device=device) * (tokens // 32)
    weights, *discount = (2 * torch.rand(count, device=device) for count in (tokens, 64, tokens))
    matched = (vectors[:64].roll(1, dims=1), vectors, weights, offsets, *discount)
    yield Workload(f"{tokens} x {d_in}, Q=64", BEST_MATCHES, plain_best_matches, matched)


def _scan_workloads(device: torch.device, rows: int, width: int) -> Iterator[Workload]:
    codes = torch.randint(-127, 128, (rows, width), device=device, dtype=torch.int8)
    scales = torch.rand(rows, device=device)
    eligible = torch.ones_like(scales, dtype=torch.bool)
    for queries in (1, 64):
        arguments = (codes[:queries], scales[:queries], codes, scales, min(200, rows), eligible)
        yield Workload(f"{rows} x {width}, Q={queries}", TOP_K, plain_top_k, arguments)


def passes(label: str, check: Callable[..., None], *arguments: Any) -> bool:
    try:
        check(*arguments)
    except Exception as error:
        print(f"FAILED  {label}: {type(error).__name__}: {error}")
        return False
    print(f"ok      {label}")
    return True


def check_at_full_size(workload: Workload) -> None:
    operation, arguments = workload.operation, workload.arguments
    require_match(operation.triton_form(*arguments), operation.in_fp32(*arguments))


def seconds(function: Callable[..., Any], arguments: tuple[Any, ...], repeats: int) -> float:
    """The least time of one call, launches included, starting with an idle card and a cold cache."""
    device = arguments[0].device
    finish = torch.get_device_module(device).synchronize
    # Larger than the L2 cache of any current card.
    evictor = torch.empty(2**28 if device.type == "cuda" else 0, device=device, dtype=torch.int8)
    times = []
    for _ in range(repeats):
        evictor.zero_()
        finish()
        start = time.perf_counter()
        function(*arguments)
        finish()
        times.append(time.perf_counter() - start)
    return min(times)


def bandwidth(device: torch.device, byte_count: int, repeats: int) -> float:
    """Bytes a second: the better of a plain read and a plain copy."""
    source = torch.ones(byte_count // 4, device=device)
    read = source.nbytes / seconds(torch.sum, (source,), repeats)
    return max(read, 2 * source.nbytes / seconds(torch.clone, (source,), repeats))


def report(
    device: torch.device,
    variants: Iterable[Variant],
    loads: Iterable[Workload],
    peak: float,
    repeats: int,
) -> bool:
    """Print the checks, and the times of the workloads that pass. True if every check passed."""
    verdicts = [
        passes(f"{operation.name} {dtype}, tile {tile}", operation.check, device, dtype, tile)
        for operation, dtype, tile in variants
    ]
    headings = ("Triton µs", "eager µs", "compiled µs", "over eager", "of bandwidth")
    table = [" " * 48 + "".join(f"{heading:>14}" for heading in headings)]
    for load in loads:
        label = f"{load.operation.name} {load.arguments[0].dtype} {load.label}".replace("torch.", "")
        verdicts.append(passes(label, check_at_full_size, load))
        if verdicts[-1]:
            forms = (load.operation.triton_form, load.plain, torch.compile(load.plain, dynamic=False))
            times = [seconds(form, load.arguments, repeats) for form in forms]
            read = sum(value.nbytes for value in load.arguments if isinstance(value, Tensor))
            cells = "".join(f"{duration * 1e6:14.0f}" for duration in times)
            table.append(f"{label:48}{cells}{times[1] / times[0]:13.1f}×{read / times[0] / peak:14.0%}")
    print(f"\nMeasured bandwidth: {peak / 1e9:.0f} GB/s", *table, sep="\n")
    return all(verdicts)


def without_triton(load: Workload) -> Workload:
    return replace(load, operation=replace(load.operation, triton_form=load.operation.in_fp32))


def rehearse() -> bool:
    """The report on a CPU, to try everything in it but the kernels."""
    print("No GPU: each PyTorch form stands in for its kernel, and nothing is compiled.")
    device = torch.device("cpu")
    loads = map(without_triton, workloads(device, TINY))
    with torch.compiler.set_stance("force_eager"):
        return report(device, [], loads, bandwidth(device, byte_count=2**20, repeats=2), repeats=2)


def main(tiny: bool = False) -> int:
    if not torch.cuda.is_available():
        if tiny:
            return 0 if rehearse() else 1
        print("No CUDA GPU was found, so no kernel was checked or timed.", file=sys.stderr)
        return 1
    device = torch.device("cuda")
    print(f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}")
    peak = bandwidth(device, byte_count=2**30, repeats=20)
    loads = workloads(device, TINY if tiny else FULL)
    return 0 if report(device, VARIANTS, loads, peak, repeats=20) else 1
