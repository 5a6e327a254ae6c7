"""Stores activations in a lower precision until the backward pass needs them."""

import weakref

import torch
from torch import Tensor


class Narrower:
    """Hooks for `saved_tensors_hooks` that store fp32 [rows, tokens, width] activations as `dtype`."""

    def __init__(self, dtype: torch.dtype, rows_and_tokens: torch.Size) -> None:
        self.dtype, self._shape = dtype, rows_and_tokens
        self._last: tuple[weakref.ref[Tensor], Tensor] | None = None

    def pack(self, values: Tensor) -> tuple[Tensor, torch.dtype]:
        # Attention's per-head tensors stay exact, since its backward pass exponentiates their errors.
        if values.shape[:-1] != self._shape or values.dtype != torch.float32 or self.dtype == values.dtype:
            return values.detach(), values.dtype
        if not self._last or self._last[0]() is not values:  # Several layers in a row share an input.
            self._last = weakref.ref(values), values.detach().to(self.dtype)
        return self._last[1], values.dtype

    def unpack(self, packed: tuple[Tensor, torch.dtype]) -> Tensor:
        return packed[0].to(packed[1])
