"""The FAISS index over a build's passages. Its type follows their number."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from attribution.models.embedder import Vectors
from attribution.store.gpu_copy import GpuCopy
from attribution.store.segments import Rows, Segments

faiss: Any = import_module("faiss")  # Its stubs describe the C++ classes, not the Python wrappers.

EXACT_UP_TO = 50_000
TRAINING_ROWS_PER_LIST = 48
PROBED_SHARE = 1 / 16
OUTGROWN = 2.0
"""A quantiser is reused until the ideal number of lists differs from its own by this factor."""
GPU_LIMIT = 2048
"""FAISS's bound on `k` and `nprobe` on a GPU."""
GPU_SCRATCH_BYTES = 2**28
"""Untuned. By default FAISS would keep 1.5 GB from the model."""


def write_index(
    segments: Segments, live: NDArray[np.bool_], path: Path, previous: Path | None = None
) -> None:
    """Indexes the live rows by row number. It reuses the quantiser of `previous`, unless outgrown."""
    count, width = int(live.sum()), segments.segments[0].vectors.shape[1]
    if count <= EXACT_UP_TO:
        index = faiss.IndexIDMap(faiss.IndexFlatIP(width))
        for vectors, rows in _live_vectors(segments, live):
            index.add_with_ids(vectors, rows)
    else:
        index = _inverted_file(segments, live, width, previous)
    with path.open("wb") as file:  # Through Python, so that a full disk is an OSError.
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))


def index_bytes(passages: int, width: int) -> int:
    return passages * (8 + width * (4 if passages <= EXACT_UP_TO else 1))


class PassageIndex:
    """A stored FAISS index. It is copied to a GPU at the first search that can use one, and stays there."""

    def __init__(self, path: Path, use_gpu: bool = True) -> None:
        self._index = faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC)
        self._gpu = _gpu_copy("FAISS searches", self._index, path.stat().st_size) if use_gpu else None

    def search(
        self, queries: Vectors, k: int, allowed: NDArray[np.bool_] | None = None
    ) -> list[tuple[Vectors, Rows]]:
        """For each query, the similarities and rows of its nearest passages, best first."""
        k = min(k, self._index.ntotal)
        if allowed is not None:  # On the CPU, since FAISS's GPU search takes no selector.
            bitmap = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(bitmap)
            options = faiss.SearchParameters(sel=selector)
            if isinstance(self._index, faiss.IndexIVF):
                # The fewer rows are allowed, the more lists it takes to meet enough of them.
                probes = min(self._index.nlist, int(self._index.nprobe / max(allowed.mean(), 1e-6)))
                options = faiss.SearchParametersIVF(sel=selector, nprobe=probes)
            found = self._index.search(queries, k, params=options)
        elif self._gpu and k <= GPU_LIMIT:
            found = self._gpu.run(
                lambda copy: copy.search(queries, k), lambda: self._index.search(queries, k)
            )
        else:
            found = self._index.search(queries, k)
        return [(scores[rows >= 0], rows[rows >= 0]) for scores, rows in zip(*found, strict=True)]


def _gpu_copy(task: str, index: Any, size: int) -> GpuCopy[Any]:
    def upload(gpu: torch.device) -> Any:
        resources = faiss.StandardGpuResources()
        resources.setTempMemory(GPU_SCRATCH_BYTES)
        return faiss.index_cpu_to_gpu(resources, gpu.index, index)

    return GpuCopy(task, size + GPU_SCRATCH_BYTES, upload if faiss.get_num_gpus() else None)


def _live_vectors(segments: Segments, live: NDArray[np.bool_]) -> Iterator[tuple[Vectors, Rows]]:
    for segment, start in zip(segments.segments, segments.starts, strict=False):
        if len(rows := np.flatnonzero(live[start : start + len(segment.keys)])):
            yield segment.vectors[rows].astype(np.float32), rows + start


def _inverted_file(segments: Segments, live: NDArray[np.bool_], width: int, previous: Path | None) -> Any:
    """Builds an IVF index. A GPU holds only the centroids and assigns vectors, which is most of the work."""
    lists = int(2 * int(live.sum()) ** 0.5)
    gpu = _gpu_copy("The FAISS index is built", faiss.IndexFlatIP(width), 4 * lists * width)
    index = _emptied(previous, lists) or _trained(segments, np.flatnonzero(live), lists, width, gpu)
    gpu.run(partial(_load_centres, index), lambda: None)
    for vectors, rows in _live_vectors(segments, live):
        gpu.run(partial(_add_beside, index, vectors, rows), partial(index.add_with_ids, vectors, rows))
    return index


def _load_centres(index: Any, centres: Any) -> None:
    centres.reset()
    centres.add(index.quantizer.reconstruct_n())


def _add_beside(index: Any, vectors: Vectors, rows: Rows, centres: Any) -> None:
    lists = centres.assign(vectors, 1)
    index.add_core(len(rows), *map(faiss.swig_ptr, (vectors, rows, lists)))


def _train_beside(index: Any, vectors: Vectors, centres: Any) -> None:
    index.clustering_index = centres
    centres.this.own(True)  # SWIG has just disowned it, and nothing else would free the GPU's memory.
    try:
        index.train(vectors)
    finally:
        index.clustering_index = None


def _trained(segments: Segments, rows: Rows, lists: int, width: int, gpu: GpuCopy[Any]) -> Any:
    index = faiss.index_factory(width, f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter, index.cp.min_points_per_centroid = 8, 1
    sample = np.random.default_rng(0).choice(
        rows, min(len(rows), lists * TRAINING_ROWS_PER_LIST), replace=False
    )
    vectors = segments.take(np.sort(sample))[0].astype(np.float32)
    gpu.run(partial(_train_beside, index, vectors), partial(index.train, vectors))
    index.nprobe = min(GPU_LIMIT, max(1, round(lists * PROBED_SHARE)))
    return index


def _emptied(path: Path | None, lists: int) -> Any:
    index = faiss.read_index(str(path)) if path else None
    if not isinstance(index, faiss.IndexIVF) or not 1 / OUTGROWN < lists / index.nlist < OUTGROWN:
        return None
    index.reset()
    return index
