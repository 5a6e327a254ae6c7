"""Scores stored sketches against a query, using the int8 top-k kernel."""

import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import attribution_kernels as kernels
from attribution.store.gpu_copy import GpuCopy
from attribution.store.segments import Segment, Segments

# Untuned. A call of the kernel has a fixed cost, so small segments are copied together and share one.
BLOCK_BYTES = 2**25
SMALL_SEGMENT_BYTES = 2**22


class _Block(NamedTuple):
    rows: Tensor
    """Each sketch's row in the whole table, ascending, on the CPU."""
    codes: Tensor
    scales: Tensor


class SketchScanner:
    """Top-k search over fixed sketches. They are copied to a GPU once, and stay for this object's life."""

    def __init__(self, segments: Segments) -> None:
        self._segments = segments
        size = sum(segment.vectors.nbytes + segment.scales.nbytes for segment in segments.segments)
        self._gpu = GpuCopy("Sketches are scanned", size, partial(_uploaded, segments) if size else None)

    def most_similar(self, query: Tensor, k: int, eligible: NDArray[np.bool_]) -> dict[str, float]:
        """The scores of the best `k` eligible rows, by content hash, best first."""
        scan = partial(_best, query.cpu(), k, _tensor(eligible))
        scores, rows = self._gpu.run(
            lambda whole: scan([whole]), lambda: scan(_blocks(self._segments, eligible))
        )
        return dict(zip(self._segments.keys_at(rows.numpy()), scores.tolist(), strict=True))


def similarities(segments: Segments, query: Tensor, keys: list[str]) -> NDArray[np.float64]:
    """The scores of these documents, which must all have sketches. On the CPU, since they are few."""
    rows = segments.rows_of(keys)
    codes, scales = map(_tensor, segments.take(rows))
    scores, order = kernels.top_k(*kernels.quantize(query.cpu()[None]), codes, scales, len(rows))
    by_key = dict(zip(segments.keys_at(rows[order[0].numpy()]), scores[0].tolist(), strict=True))
    return np.array([by_key[key] for key in keys])


def _best(query: Tensor, k: int, eligible: Tensor, blocks: Iterable[_Block]) -> tuple[Tensor, Tensor]:
    """The top `k` scores and their rows. Ties go to the lower row, whatever the blocks' order."""
    quantized = kernels.quantize(query[None])
    best_scores, best_rows = torch.zeros(0), torch.zeros(0, dtype=torch.long)
    for block in blocks:
        codes, scale, wanted = (it.to(block.codes.device) for it in (*quantized, eligible[block.rows]))
        scores, places = (it[0].cpu() for it in kernels.top_k(codes, scale, *block[1:], k, wanted))
        scores, rows = torch.cat([best_scores, scores]), torch.cat([best_rows, block.rows[places]])
        order = torch.from_numpy(np.lexsort((rows.numpy(), -scores.numpy()))[:k])
        best_scores, best_rows = scores[order], rows[order]
    return best_scores, best_rows


def _blocks(segments: Segments, wanted: NDArray[np.bool_]) -> Iterator[_Block]:
    """Yields the segments with a wanted row, small ones joined. A block may overwrite the last's codes."""
    small: list[tuple[int, Segment]] = []
    buffer, filled = np.empty(BLOCK_BYTES, np.int8), 0
    for start, segment in zip(segments.starts.tolist(), segments.segments, strict=False):
        stop, size = start + len(segment.keys), segment.vectors.nbytes
        if not wanted[start:stop].any():
            continue
        if size > SMALL_SEGMENT_BYTES:
            yield _Block(torch.arange(start, stop), _tensor(segment.vectors), _tensor(segment.scales))
            continue
        if filled + size > BLOCK_BYTES:
            yield _joined(small, buffer[:filled])
            small, filled = [], 0
        small.append((start, segment))
        filled += size
    if small:
        yield _joined(small, buffer[:filled])


def _joined(parts: list[tuple[int, Segment]], buffer: NDArray[np.int8]) -> _Block:
    rows = np.concatenate([np.arange(start, start + len(segment.keys)) for start, segment in parts])
    codes = np.concatenate([segment.vectors for _, segment in parts], out=buffer.reshape(len(rows), -1))
    return _Block(*map(_tensor, (rows, codes, np.concatenate([segment.scales for _, segment in parts]))))


def _uploaded(segments: Segments, gpu: torch.device) -> _Block:
    count, width = int(segments.starts[-1]), segments.segments[0].vectors.shape[1]
    codes = torch.empty((count, width), dtype=torch.int8, device=gpu)
    for part, segment in zip(codes.split(np.diff(segments.starts).tolist()), segments.segments, strict=True):
        part.copy_(_tensor(segment.vectors))
    scales = np.concatenate([segment.scales for segment in segments.segments])
    return _Block(torch.arange(count), codes, _tensor(scales).to(gpu))


def _tensor(array: NDArray[Any]) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # It is only read.
        return torch.from_numpy(array)
