"""Stored sketches against a query, in the kernels."""

import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import attribution_kernels as kernels
from attribution.store.segments import Segments


def most_similar(segments: Segments, query: Tensor, k: int, eligible: NDArray[np.bool_]) -> dict[str, float]:
    """The best `k` eligible rows of all the segments, best first, by content hash."""
    codes, scale = kernels.quantize(query[None])
    best_scores, best_rows = torch.zeros(0), torch.zeros(0, dtype=torch.long)
    for segment, start in zip(segments.segments, segments.starts.tolist(), strict=False):
        if (wanted := eligible[start : start + len(segment.keys)]).any():
            stored = _tensor(segment.vectors, query), _tensor(segment.scales, query)
            scores, rows = kernels.top_k(codes, scale, *stored, k, _tensor(wanted, query))
            best_scores, order = torch.cat([best_scores, scores[0].cpu()]).sort(descending=True, stable=True)
            best_scores, best_rows = best_scores[:k], torch.cat([best_rows, rows[0].cpu() + start])[order[:k]]
    return dict(zip(segments.keys_at(best_rows.numpy()), best_scores.tolist(), strict=True))


def similarities(segments: Segments, query: Tensor, keys: list[str]) -> NDArray[np.float64]:
    """The score of each of these documents, which must all have sketches."""
    rows = segments.rows_of(keys)
    codes, scales = (_tensor(array, query) for array in segments.take(rows))
    scores, order = kernels.top_k(*kernels.quantize(query[None]), codes, scales, len(rows))
    by_key = dict(zip(segments.keys_at(rows[order[0].cpu().numpy()]), scores[0].tolist(), strict=True))
    return np.array([by_key[key] for key in keys])


def _tensor(array: NDArray[Any], beside: Tensor) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # It is only read.
        return torch.from_numpy(array).to(beside.device)
