"""The Triton source without a GPU. Triton fixes its mode on import, so each mode gets its own process."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from attribution_kernels.gpu_report import VARIANTS

pytestmark = pytest.mark.skipif(find_spec("triton") is None, reason="Triton exists for Linux only")
HERE = Path(__file__).parent
# What a block may use on the smallest cards that run sm_80 code: sm_86 and sm_89.
SHARED_BYTES = 99 * 1024


def run_python(*arguments, interpret):
    environment = os.environ | {"TRITON_INTERPRET": str(int(interpret))}
    process = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_the_triton_forms_pass_the_operations_tests_in_the_interpreter():
    names = ("matching", "sketching", "scanning", "token_scoring", "tuning")
    files = [HERE / f"test_{name}.py" for name in names]
    assert " passed" in run_python("-m", "pytest", "-q", "-p", "no:cacheprovider", *files, interpret=True)


def test_the_triton_forms_pass_their_first_use_check_in_the_interpreter():
    script = """
import torch
from attribution_kernels.gpu_report import VARIANTS
for operation, dtype, tile in VARIANTS:
    if dtype in (torch.float32, torch.int8) and tile == 32:
        operation.check(torch.device("cpu"), dtype, tile)
        print(operation.name)
"""
    checked = set(run_python("-c", script, interpret=True).split())
    assert checked == {"best_matches", "sketch", "token_scores", "top_k"}


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_every_config_compiles_to_tensor_cores_without_spills(architecture):
    kernels = json.loads(run_python(HERE / "compile_ahead.py", architecture, interpret=False))
    assert len(kernels) >= sum(
        len(it.configs(tile)) for it, dtype, tile in VARIANTS if dtype != torch.float16
    )
    faulty = {
        label: usage
        for label, usage in kernels.items()
        if usage["spilled_bytes"] or usage["shared_bytes"] > SHARED_BYTES or not usage["tensor_cores"]
    }
    assert not faulty


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    ("operation", "dtype", "tile"), VARIANTS, ids=lambda it: str(getattr(it, "name", it))
)
def test_kernels_pass_their_first_use_check_on_cuda(operation, dtype, tile):
    operation.check(torch.device("cuda"), dtype, tile)
