"""Weights to a narrower type, without losing what training changed."""

from functools import cache

import torch
from torch import Tensor

DROPPED_BITS = 16
"""Of an fp32 value, to make it bf16."""
LAST_NAN = 0x7FFF_0000
"""CUDA's own NaN has every bit set but the sign, and noise would carry it over into zero."""
NOISE_VALUES = 262_139
"""They are reused along a tensor. A prime, so that no two rows get the same."""


def round_weights(values: Tensor, dtype: torch.dtype, seed: int = 0) -> Tensor:
    """Rounds stochastically to bf16. What bf16 can hold stays as it is.

    Most of a fine-tune's changes are under half a step of bf16, and rounding to the nearest would undo them.
    These are right on average, and err by no more than a pass's own activations do.
    A second rounding needs another `seed`, or it would follow the first.
    """
    if dtype != torch.bfloat16 or values.dtype == dtype:
        return values.to(dtype)
    bits, noise = values.float().flatten().view(torch.int32), _noise(values.device, seed)
    rounded = torch.empty_like(bits, dtype=torch.int16)
    for piece, place in zip(bits.split(NOISE_VALUES), rounded.split(NOISE_VALUES), strict=True):
        place.copy_((piece.clamp(max=LAST_NAN) + noise[: len(piece)]) >> DROPPED_BITS)
    return rounded.view(dtype).view(values.shape)


@cache
def _noise(device: torch.device, seed: int) -> Tensor:
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(2**DROPPED_BITS, (NOISE_VALUES,), dtype=torch.int32, generator=generator).to(device)
