"""Sketches to the int8 codes that are stored and scanned."""

import torch
from torch import Tensor

LARGEST_CODE = 127


def quantize(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Round each row of `vectors[N, W]` to int8 `codes[N, W]` times one fp32 scale of `scales[N]`.

    A row's largest magnitude becomes 127, and a row of zeros gets the scale 0.
    Raises ValueError if a value is not finite in fp32.
    """
    if vectors.ndim != 2 or vectors.shape[1] == 0:
        raise ValueError(f"vectors must have the shape [N, W] with W > 0, not {list(vectors.shape)}")
    vectors = vectors.detach().float()
    peaks = vectors.abs().amax(dim=1)
    broken = (~peaks.isfinite()).nonzero()
    if len(broken):
        raise ValueError(f"cannot quantize NaN or infinity, first found in row {int(broken[0])}")
    # Dividing by the peak, not by the scale, stays in range where the scale underflows.
    units = vectors / peaks.masked_fill(peaks == 0, 1)[:, None]
    return units.mul_(LARGEST_CODE).round_().to(torch.int8), peaks / LARGEST_CODE
