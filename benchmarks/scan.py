"""Times the CPU scan of synthetic sketches against the memory bandwidth measured in the same run.

python benchmarks/scan.py --rows 1000000 --width 4096
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from attribution_kernels import top_k


def synthetic_codes(rows: int, width: int) -> Tensor:
    words = np.random.default_rng(0).integers(2**64, size=rows * width // 8 + 1, dtype=np.uint64)
    # Clearing one exponent bit in each word keeps the same bytes finite when they are read as floats.
    words &= np.uint64(0xBFFFFFFF_BFFFFFFF)
    return torch.from_numpy(words.view(np.int8)[: rows * width].reshape(rows, width))


def plain_reads(codes: Tensor) -> dict[str, Callable[[], object]]:
    """Ways to read the very bytes that the scan reads, with next to no arithmetic."""
    data = codes.flatten()[: codes.numel() // 8 * 8]
    return {
        "read: int64 sum": data.view(torch.int64).sum,
        "read: int32 maximum": data.view(torch.int32).amax,
        "read: fp32 sum": data.view(torch.float32).sum,
        "read: NumPy maximum, one thread": data.numpy().view(np.int64).max,
    }


def least_seconds(jobs: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """The jobs take turns, so that a passing disturbance does not favour one."""
    least = dict.fromkeys(jobs, float("inf"))
    for _ in range(repeats):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            least[name] = min(least[name], time.perf_counter() - start)
    return least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="number of sketches, N")
    parser.add_argument("--width", type=int, default=4096, help="bytes in a sketch, W")
    parser.add_argument("--queries", type=int, nargs="+", default=[1, 2], help="queries in one scan")
    parser.add_argument("--top", type=int, default=200, help="rows kept for each query, k")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)

    codes, scales = synthetic_codes(options.rows, options.width), torch.rand(options.rows) + 0.5
    reads = plain_reads(codes)
    scans = {}
    for count in options.queries:
        queries = torch.randint(-127, 128, (count, options.width), dtype=torch.int8)
        scans[f"scan: Q = {count}"] = partial(top_k, queries, torch.ones(count), codes, scales, options.top)
    seconds = least_seconds(reads | scans, options.repeats)

    gigabytes, best_read = codes.nbytes / 1e9, min(seconds[name] for name in reads)
    print(f"{options.rows:,} x {options.width:,} bytes, {gigabytes:.2f} GB, threads: {options.threads}")
    for name, duration in seconds.items():
        speed, share = gigabytes / duration, best_read / duration
        print(f"{name:34}{duration * 1e3:9.1f} ms{speed:7.1f} GB/s{share:6.0%} of the best read")


if __name__ == "__main__":
    main()
