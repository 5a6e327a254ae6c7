"""The first-use check, with CPU tensors standing in for a GPU's and a mock for the kernel."""

import subprocess
import sys
from unittest.mock import Mock

import pytest
import torch

from attribution_kernels import dispatch

pytestmark = pytest.mark.filterwarnings("error")
VALUES = torch.tensor([5.0, 7.0])


def negation(triton_form, configs=("only",)):
    kernel = Mock(side_effect=triton_form)
    return dispatch.Operation(
        "negate",
        torch.neg,
        kernel,
        lambda dtype, tile: (torch.ones(tile, dtype=dtype),),
        lambda tile: configs,
    )


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(dispatch, "on_gpu", lambda tensor: True)


def test_each_dtype_and_tile_is_checked_once(gpu):
    operation = negation(lambda values, config=None: -values.float())
    for values, tile in [(VALUES, 16), (VALUES, 16), (VALUES, 32), (VALUES.half(), 32)]:
        assert operation(values, tile=tile).tolist() == [-5, -7]
    assert [len(call.args[0]) for call in operation.triton_form.call_args_list] == [16, 2, 2, 32, 2, 32, 2]


@pytest.mark.parametrize(
    "kernel",
    [
        pytest.param(lambda values, config=None: -1.001 * values, id="mismatch"),
        pytest.param(lambda values, config=None: values * torch.nan, id="NaN"),
        pytest.param(RuntimeError("ptxas failed"), id="compile failure"),
        pytest.param(ModuleNotFoundError("triton"), id="no Triton"),
        pytest.param([-torch.ones(16), RuntimeError("ptxas failed")], id="failure after the check"),
    ],
)
def test_a_failing_kernel_warns_once_and_is_not_used_again(gpu, kernel):
    operation = negation(kernel)
    with pytest.warns(RuntimeWarning, match="Triton negate kernel failed"):
        assert operation(VALUES, tile=16).tolist() == [-5, -7]
    operation.triton_form.reset_mock()
    assert operation(VALUES, tile=16).tolist() == [-5, -7]
    operation.triton_form.assert_not_called()


def test_one_wrong_config_is_found_and_named(gpu):
    operation = negation(
        lambda values, config=None: values if config == "large" else -values, ["small", "large"]
    )
    with pytest.warns(RuntimeWarning, match="in large"):
        assert operation(VALUES, tile=16).tolist() == [-5, -7]


def test_running_out_of_memory_reaches_the_caller_and_keeps_the_kernel(gpu):
    operation = negation([torch.OutOfMemoryError(), -torch.ones(16), "from the kernel"])
    with pytest.raises(torch.OutOfMemoryError):
        operation(VALUES, tile=16)
    assert operation(VALUES, tile=16) == "from the kernel"


def test_rows_must_match_exactly():
    with pytest.raises(AssertionError):
        dispatch.require_match((VALUES, torch.tensor([10**6])), (VALUES, torch.tensor([10**6 + 1])))


def test_the_cpu_path_never_imports_triton():
    script = """
import sys, torch
from attribution_kernels import best_matches, quantize, sketch, token_scores, top_k
x = torch.randn(8, 8)
sketch(x, x, x, x, torch.tensor([0, 3, 8]))
token_scores(x, x, x, x)
best_matches(x, x, x[0], torch.tensor([0, 3, 8]))
top_k(*quantize(x), *quantize(x), 2)
assert "triton" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
