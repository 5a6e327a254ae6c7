"""The stored sketches most similar to each query."""

import torch
from torch import Tensor


def top_k(
    query_codes: Tensor,
    query_scales: Tensor,
    codes: Tensor,
    scales: Tensor,
    k: int,
    eligible: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    rows = torch.arange(len(codes)) if eligible is None else eligible.nonzero()[:, 0]
    scores = (torch._int_mm(codes, query_codes.T).T.float() * query_scales[:, None] * scales)[:, rows]
    scores, order = scores.sort(dim=1, descending=True, stable=True)
    return scores[:, :k], rows[order[:, :k]]
