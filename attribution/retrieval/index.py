"""The FAISS index over a build's passages. Its type follows their number."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attribution.models.embedder import Vectors
from attribution.store.segments import Rows, Segments

faiss: Any = import_module("faiss")  # Its stubs describe the C++ classes, not the Python wrappers.

EXACT_UP_TO = 50_000
TRAINING_ROWS_PER_LIST = 48
PROBED_SHARE = 1 / 16
OUTGROWN = 2.0
"""A quantiser is kept until the corpus wants this many times as many lists, or as few."""
GPU_LIMIT = 2048
"""FAISS's bound on `k` and `nprobe` on a GPU."""


def write_index(
    segments: Segments, live: NDArray[np.bool_], path: Path, previous: Path | None = None
) -> None:
    """Indexes the live rows under their row numbers. `previous` lends its quantiser if that still fits."""
    count, width = int(live.sum()), segments.segments[0].vectors.shape[1]
    if count <= EXACT_UP_TO:
        index = faiss.IndexIDMap(faiss.IndexFlatIP(width))
    else:
        lists = int(2 * count**0.5)
        index = _emptied(previous, lists) or _trained(segments, np.flatnonzero(live), lists, width)
    for segment, start in zip(segments.segments, segments.starts, strict=False):
        rows = np.flatnonzero(live[start : start + len(segment.keys)])
        index.add_with_ids(segment.vectors[rows].astype(np.float32), rows + start)
    with path.open("wb") as file:  # Through Python, so that a full disk is an OSError.
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))


def index_bytes(passages: int, width: int) -> int:
    return passages * (8 + width * (4 if passages <= EXACT_UP_TO else 1))


class PassageIndex:
    def __init__(self, path: Path) -> None:
        self._index = faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC)
        self._on_gpu = faiss.index_cpu_to_all_gpus(self._index) if faiss.get_num_gpus() else None

    def search(
        self, queries: Vectors, k: int, allowed: NDArray[np.bool_] | None = None
    ) -> list[tuple[Vectors, Rows]]:
        """For each query, the similarities and rows of its nearest passages, best first."""
        k = min(k, self._index.ntotal)
        if allowed is not None:
            bitmap = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(bitmap)
            options = faiss.SearchParameters(sel=selector)
            if isinstance(self._index, faiss.IndexIVF):
                # The fewer rows are allowed, the more lists it takes to meet enough of them.
                probes = min(self._index.nlist, int(self._index.nprobe / max(allowed.mean(), 1e-6)))
                options = faiss.SearchParametersIVF(sel=selector, nprobe=probes)
            found = self._index.search(queries, k, params=options)
        else:
            found = (self._on_gpu if self._on_gpu and k <= GPU_LIMIT else self._index).search(queries, k)
        return [(scores[rows >= 0], rows[rows >= 0]) for scores, rows in zip(*found, strict=True)]


def _trained(segments: Segments, rows: Rows, lists: int, width: int) -> Any:
    index = faiss.index_factory(width, f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter, index.cp.min_points_per_centroid = 8, 1
    sample = np.random.default_rng(0).choice(
        rows, min(len(rows), lists * TRAINING_ROWS_PER_LIST), replace=False
    )
    index.train(segments.take(np.sort(sample))[0].astype(np.float32))
    index.nprobe = min(GPU_LIMIT, max(1, round(lists * PROBED_SHARE)))
    return index


def _emptied(path: Path | None, lists: int) -> Any:
    index = faiss.read_index(str(path)) if path else None
    if not isinstance(index, faiss.IndexIVF) or not 1 / OUTGROWN < lists / index.nlist < OUTGROWN:
        return None
    index.reset()
    return index
