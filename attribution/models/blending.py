"""Setting parameters to a point between their saved values at the two ends of a stage."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from attribution.models.rounding import round_weights

BLENDED_AT_ONCE = 2**22
"""Values per chunk. Three fp32 copies of a whole embedding table would take 7 GB at 8B parameters."""
HELD_SHARE = 0.6
"""The share of a loaded GPU's free memory for base and tuned weights: enough for an 8B model on 80 GB."""


@dataclass
class _Blend:
    parameter: Tensor
    base: Tensor
    tuned: Tensor
    own: Tensor
    """The buffer that receives the blend."""
    fraction: float | None = None
    """The fraction at which `own` is now blended, or None if it is invalid."""

    def move(self, fraction: float) -> None:
        end = {0.0: self.base, 1.0: self.tuned}.get(fraction)
        if end is not None and _are_alike(end, self.own):
            self.parameter.data = end
            return
        if fraction != self.fraction:
            self.fraction = None  # Blending may run out of memory halfway.
            blend_into(self.own, self.base, self.tuned, fraction)
        self.parameter.data, self.fraction = self.own, fraction


class SavedEnds:
    """Each parameter's value at the base and when tuned, in the type that it was saved in.

    An end that has the model's type and device is used as it is, so the midpoint is blended only once.
    The ends are mapped from their files, or copied to the parameters' cards if those have room.
    """

    def __init__(
        self, parameters: Mapping[str, Tensor], base: Mapping[str, Tensor], tuned: Mapping[str, Tensor]
    ) -> None:
        sizes = Counter[torch.device]()
        for name, parameter in parameters.items():
            sizes[parameter.device] += base[name].nbytes + tuned[name].nbytes
        roomy = {device for device, size in sizes.items() if size <= _room_on(device)}
        self._blends = []
        for name, it in parameters.items():
            # Loaded weights may be views of the checkpoint's file.
            own = torch.empty_like(it) if it.is_cpu else it.data
            place = it.device if it.device in roomy else "cpu"
            self._blends.append(_Blend(it, base[name].to(place), tuned[name].to(place), own))

    def move(self, fraction: float) -> None:
        for blend in self._blends:
            blend.move(fraction)


@torch.no_grad()
def blend_into(parameter: Tensor, base: Tensor, tuned: Tensor, fraction: float) -> None:
    """Sets `parameter` to base + fraction * (tuned - base), in fp32. At 0 or 1, it copies that end."""
    rows, start, end = torch.atleast_1d(parameter, tuned if fraction == 1 else base, tuned)
    shared = min(len(start), len(end))
    rows[shared:] = round_weights(end[shared:], rows.dtype)  # Rows for added tokens have no earlier value.
    step = max(1, BLENDED_AT_ONCE // max(1, rows[:1].numel()))
    for piece, first, last in zip(*(it[:shared].split(step) for it in (rows, start, end)), strict=True):
        # Transfer in the saved dtype and upcast on the device, since the bus is the bottleneck.
        value = first.to(piece.device)
        if fraction not in (0, 1):
            value = torch.lerp(value.float(), last.to(piece.device).float(), fraction)
        piece.copy_(round_weights(value, piece.dtype, seed=1))  # Merging may have rounded an end already.


def _are_alike(one: Tensor, other: Tensor) -> bool:
    return (one.shape, one.dtype, one.device) == (other.shape, other.dtype, other.device)


def _room_on(device: torch.device) -> float:
    """The bytes that base and tuned weights may take on the device: none on a CPU."""
    return HELD_SHARE * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
