"""Rounds weights to a narrower dtype, without losing what training changed."""

from functools import cache

import torch
from torch import Tensor

DROPPED_BITS = 16
"""The low bits that an fp32 value loses in becoming bf16."""
LAST_NAN = 0x7FFF_0000
"""Bits are clamped to this, since noise would carry CUDA's NaN (all bits set but the sign) into zero."""
NOISE_VALUES = 262_139
"""The length of the noise, which repeats along a tensor. A prime, so that rows get different noise."""


def round_weights(values: Tensor, dtype: torch.dtype, seed: int = 0) -> Tensor:
    """Rounds stochastically to bf16. What bf16 can hold stays as it is.

    Most of a fine-tune's changes are under half a step of bf16, and rounding to the nearest would undo them.
    Stochastic rounding is unbiased, and errs by no more than a pass's own activations do.
    A second rounding needs another `seed`, or its errors would correlate with the first's.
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
