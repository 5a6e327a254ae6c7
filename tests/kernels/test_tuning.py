"""Triton's own autotuner, with stand-ins for the card and its clock."""

import os
from itertools import count
from types import SimpleNamespace

import pytest
import torch

from attribution_kernels import tuning
from attribution_kernels.dispatch import require_match
from attribution_kernels.gpu_report import VARIANTS
from attribution_kernels.token_scoring import TOKEN_SCORES

triton = pytest.importorskip("triton")
IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


@pytest.fixture(autouse=True)
def trials(monkeypatch, tmp_path):
    """A time for each trial so far. Each runs its kernel twice, and is faster than the last."""
    times, clock = [], count(100, -1)

    def bench(launch, quantiles):
        launch()
        launch()
        times.append(next(clock))
        return [times[-1]] * len(quantiles)

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))  # A real card must never read these times.
    monkeypatch.setattr(triton.runtime.Autotuner, "do_bench", staticmethod(bench))
    tuning.autotuner.cache_clear()
    yield times
    tuning.autotuner.cache_clear()


@pytest.fixture
def launches(monkeypatch):
    """The rows in a block at each launch, none of which runs."""
    from triton.backends.compiler import GPUTarget

    blocks, card = [], SimpleNamespace(get_current_target=lambda: GPUTarget("cuda", 90, 32))
    monkeypatch.setattr(triton.runtime.driver, "_active", card)
    monkeypatch.setattr(triton.JITFunction, "run", lambda *_, **given: blocks.append(given["BLOCK_ROWS"]))
    return blocks


def score(tokens, d_in=16, dtype=torch.float32):
    shapes = [(tokens, d_in), (tokens, 16), (d_in, 8), (16, 8)]
    TOKEN_SCORES.triton_form(*(torch.ones(shape, dtype=dtype) for shape in shapes))


@pytest.mark.skipif(IS_INTERPRETED, reason="needs Triton's JIT")
def test_only_a_new_width_dtype_or_size_class_is_tuned(trials, launches):
    each = len(TOKEN_SCORES.configs(32))
    for tokens in (1, 16, 333, 1023):
        score(tokens)
    assert len(trials) == each
    for tokens in (1024, 5000, 8192, 100_000):
        score(tokens)
    assert len(trials) == 3 * each
    score(5, d_in=32)
    score(5, dtype=torch.bfloat16)
    assert len(trials) == 5 * each


@pytest.mark.skipif(IS_INTERPRETED, reason="needs Triton's JIT")
def test_a_later_process_takes_the_fastest_config_from_the_disk(trials, launches):
    score(20)
    tuning.autotuner.cache_clear()
    launches.clear()
    score(30)
    assert launches == [TOKEN_SCORES.configs(32)[-1].rows]


@pytest.mark.skipif(not IS_INTERPRETED, reason="test_triton.py runs it in the interpreter")
def test_the_call_that_tunes_gives_the_right_result(trials):
    for operation, dtype, tile in VARIANTS:
        if dtype in (torch.float32, torch.int8) and tile == 32:
            trials.clear()
            example = operation.example(dtype, tile)
            if dtype == torch.int8:  # Fewer rows, to be quick.
                example = (*example[:2], example[2][:200], example[3][:200], 50, example[5][:200])
            require_match(operation.triton_form(*example), operation.torch_form(*example))
            assert len(trials) == len(operation.configs(tile))
