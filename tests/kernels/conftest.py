"""Tests that take `form` run on the PyTorch forms, and on the Triton forms too: on a GPU if there is one,
where `-k cuda` selects them, and in Triton's interpreter, in a process that `test_triton.py` starts."""

import os
from functools import partialmethod

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only

from attribution_kernels import dispatch
from attribution_kernels.matching import BEST_MATCHES
from attribution_kernels.scanning import TOP_K
from attribution_kernels.sketching import SKETCH
from attribution_kernels.token_scoring import TOKEN_SCORES
from attribution_kernels.tuning import TILES

OPERATIONS = (BEST_MATCHES, SKETCH, TOKEN_SCORES, TOP_K)
IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


def pytest_generate_tests(metafunc):
    """A form is a device and the number of a config, of which None leaves the choice to the autotuner."""
    if "form" not in metafunc.fixturenames:
        return
    most = max(len(operation.configs(tile)) for operation in OPERATIONS for tile in TILES)
    numbers = range(most if "every_config" in metafunc.fixturenames else 1)
    if IS_INTERPRETED:
        forms = {f"interpreted{number}": ("cpu", number) for number in numbers}
    else:
        forms = {"torch": None}
        if torch.cuda.is_available():
            numbers = [*numbers, None] if len(numbers) > 1 else numbers
            forms |= {f"cuda{number}": ("cuda", number) for number in numbers}
    metafunc.parametrize("form", forms.values(), ids=list(forms), indirect=True)


def run_kernel(operation, device, number, *arguments, tile):
    """With no first-use check and no fallback, which would hide a broken kernel."""
    configs = operation.configs(tile)
    config = None if number is None else configs[number % len(configs)]
    with torch.no_grad():
        moved = tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), arguments)
        return tree_map_only(torch.Tensor, torch.Tensor.cpu, operation.triton_form(*moved, config=config))


@pytest.fixture
def form(request, monkeypatch):
    if request.param is None:
        return "torch"
    monkeypatch.setattr(dispatch.Operation, "__call__", partialmethod(run_kernel, *request.param))
    return "triton"


@pytest.fixture
def every_config(form):
    """Repeats a test for each config of its kernel, where others take the first."""


@pytest.fixture(params=[torch.float32, torch.float16, torch.bfloat16], ids=str)
def dtype(request, form, monkeypatch):
    if IS_INTERPRETED and request.param == torch.bfloat16:
        multiply_bf16_as_a_card_does(monkeypatch)
    return request.param


def multiply_bf16_as_a_card_does(monkeypatch):
    """The interpreter holds bf16 as uint16, and its `dot` would multiply those integers."""
    import triton.language as tl
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    def widened(operand):
        if operand.dtype != tl.bfloat16:
            return operand
        return TensorHandle((operand.data.astype(np.uint32) << 16).view(np.float32), tl.float32)

    dot = InterpreterBuilder.create_dot
    monkeypatch.setattr(
        InterpreterBuilder, "create_dot", lambda self, a, b, *rest: dot(self, widened(a), widened(b), *rest)
    )


@pytest.fixture
def assert_accurate(request):
    """Errors are relative to the largest value."""
    form = request.node.callspec.params["form"] if "form" in request.fixturenames else None

    def compare(found, expected, dtype=torch.float32):
        assert found.dtype == torch.float32
        if form and not IS_INTERPRETED:
            share = 2e-5  # Tensor cores truncate their sums, and three TF32 products drop two bits.
        elif not form and dtype == torch.bfloat16:
            share = 8e-3  # PyTorch rounds each of two projections to 8 bits.
        else:
            share = 3e-6
        torch.testing.assert_close(found.double(), expected, rtol=0, atol=share * float(expected.abs().max()))

    return compare


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield
