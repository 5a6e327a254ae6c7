"""Chooses between an operation's two forms, and trusts the Triton one only after checking it."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from attribution_kernels.tuning import Config

Result = TypeVar("Result", Tensor, tuple[Tensor, Tensor])

# Relative to the largest value. Untuned: above the noise of fp32 sums, below that of plain TF32.
TOLERANCE = 1e-4


def on_gpu(tensor: Tensor) -> bool:
    return tensor.is_cuda


def require_one_device(*tensors: Tensor) -> None:
    devices = {tensor.device for tensor in tensors}
    if len(devices) > 1:
        raise ValueError(f"tensors must share one device, not {sorted(map(str, devices))}")


@dataclass
class Operation(Generic[Result]):
    """Two forms of one function, and the means to check that they agree."""

    name: str
    torch_form: Callable[..., Result]
    triton_form: Callable[..., Result]
    """Also takes `config`, to use in place of the fastest."""
    example: Callable[[torch.dtype, int], tuple[Any, ...]]
    """Small, awkward CPU arguments for a dtype and a tile."""
    configs: Callable[[int], Sequence[Config]]
    """Those among which the Triton form chooses, for a tile."""
    trusted: dict[tuple[torch.device, torch.dtype, int], bool] = field(default_factory=dict)

    def __call__(self, *arguments: Any, tile: int) -> Result:
        first = arguments[0]
        # Each dtype and tile compiles to different code, so each earns trust separately.
        variant = (first.device, first.dtype, tile)
        with torch.no_grad(), torch.autocast("cuda" if first.is_cuda else "cpu", enabled=False):
            if on_gpu(first) and self.trusted.get(variant, True):
                try:
                    with torch.cuda.device_of(first):
                        if variant not in self.trusted:
                            self.check(*variant)
                            self.trusted[variant] = True
                        return self.triton_form(*arguments)
                except torch.OutOfMemoryError:
                    raise  # No fault of the kernel's, and the caller may retry with less.
                except Exception as error:
                    self.trusted[variant] = False
                    warnings.warn(
                        f"The Triton {self.name} kernel failed on {first.device} in {first.dtype}, so its "
                        f"slower PyTorch form is used instead. {type(error).__name__}: {error}",
                        RuntimeWarning,
                        stacklevel=3,
                    )
            return self.torch_form(*arguments)

    def in_fp32(self, *arguments: Any) -> Result:
        """The PyTorch form of widened arguments, which is what the Triton form must match."""
        return self.torch_form(*(value.float() if _is_float_tensor(value) else value for value in arguments))

    def check(self, device: torch.device, dtype: torch.dtype, tile: int) -> None:
        """Raise unless the Triton form on `device` matches the PyTorch form on the CPU in fp32."""
        example = self.example(dtype, tile)
        moved = [value.to(device) if isinstance(value, Tensor) else value for value in example]
        expected = self.in_fp32(*example)
        for config in self.configs(tile):  # Tuning may choose any, and never looks at a result.
            try:
                require_match(self.triton_form(*moved, config=config), expected)
            except AssertionError as error:
                raise AssertionError(f"in {config}: {error}") from error


def require_match(found: Result, expected: Result) -> None:
    """Raise AssertionError unless integers are equal and floats are within `TOLERANCE`."""
    if isinstance(expected, tuple):
        for found_part, expected_part in zip(found, expected, strict=True):
            require_match(found_part, expected_part)
    else:
        slack = TOLERANCE * float(expected.abs().max()) if expected.is_floating_point() else 0
        torch.testing.assert_close(found.cpu(), expected.cpu(), rtol=0, atol=slack)


def _is_float_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()
