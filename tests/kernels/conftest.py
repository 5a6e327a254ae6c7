"""Tests that take `form` run twice: here on the PyTorch forms, and in Triton's interpreter on the Triton
forms, in a process that `test_triton.py` starts."""

import os

import pytest
import torch

from attribution_kernels import dispatch
from attribution_kernels.matching import BEST_MATCHES
from attribution_kernels.scanning import TOP_K
from attribution_kernels.sketching import SKETCH
from attribution_kernels.token_scoring import TOKEN_SCORES


@pytest.fixture
def form(monkeypatch):
    if os.environ.get("TRITON_INTERPRET") != "1":
        return "torch"
    monkeypatch.setattr(dispatch, "on_gpu", lambda tensor: True)
    for operation in (BEST_MATCHES, SKETCH, TOKEN_SCORES, TOP_K):
        monkeypatch.setattr(operation, "trusted", {})
        monkeypatch.setattr(operation, "check", lambda *variant: None)
        # A fallback would hide a broken kernel.
        monkeypatch.setattr(operation, "torch_form", lambda *arguments: pytest.fail("fell back to PyTorch"))
    return "triton"


@pytest.fixture(params=[torch.float32, torch.float16, torch.bfloat16], ids=str)
def dtype(request, form):
    if form == "triton" and request.param == torch.bfloat16:
        pytest.skip("Triton's interpreter multiplies bf16 wrongly")
    return request.param


@pytest.fixture
def assert_accurate():
    """Errors are relative to the largest value. In bf16, each of two projections is rounded to 8 bits."""

    def compare(found, expected, dtype=torch.float32):
        assert found.dtype == torch.float32
        slack = (8e-3 if dtype == torch.bfloat16 else 3e-6) * float(expected.abs().max())
        torch.testing.assert_close(found.double(), expected, rtol=0, atol=slack)

    return compare


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield
