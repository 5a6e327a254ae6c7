"""The GPU command, on the CPU."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks import gpu

ABSENT = [
    "duckdb",
    "faiss",
    "lingua",
    "prefect",
    "ray",
    "datasets",
    "trl",
    "openai",
    "xopen",
    "bitsandbytes",
    "backports.zstd",
]
"""From a bare GPU machine."""


@pytest.fixture
def main(monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpu", *map(str, arguments)])
        return gpu.main()

    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    return run


def test_every_step_runs_at_a_tiny_size_without_what_a_bare_machine_lacks(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))")
    bare = {
        "PYTHONPATH": str(tmp_path),
        "CUDA_VISIBLE_DEVICES": "",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    process = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", "--tiny"],
        cwd=Path(__file__).parents[1],
        env=os.environ | bare | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "xdist.plugin"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    summary = dict(line.split(maxsplit=1) for line in process.stdout.splitlines()[-7:])
    assert list(summary) == ["tests", "kernels", "forward", "sketch", "rank", "replay", "explain"]
    assert all(
        re.match(r"[1-9][\d,]* tokens a second, [\d.]+× forward", it) for it in list(summary.values())[2:]
    )
    timed = set(re.findall(r"^(\w+) .*× +\d+%$", process.stdout, re.MULTILINE))
    assert timed == {"sketch", "token_scores", "best_matches", "top_k"}
    assert "Nothing was trained" not in process.stderr


def test_the_full_model_has_the_parameters_of_llama_3_8b():
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model("llama", **gpu.FULL.model))
    assert model.num_parameters() == 8_030_261_248 < gpu.FULL.disk_bytes / 2


def test_says_when_there_is_no_gpu(main, capsys):
    assert main() == 1
    assert "No CUDA GPU" in capsys.readouterr().err


def test_an_unknown_step_is_refused(main, capsys):
    with pytest.raises(SystemExit, match="2"):
        main("traces", "--tiny")
    assert "no step traces" in capsys.readouterr().err


def test_a_failed_step_fails_the_command_and_the_others_still_run(main, monkeypatch, capsys):
    monkeypatch.setattr(
        subprocess, "run", lambda words, cwd: subprocess.CompletedProcess(words, "pytest" in words)
    )
    monkeypatch.setattr(gpu.shutil, "disk_usage", lambda folder: SimpleNamespace(free=0))
    assert main("--tiny") == 1
    tests, kernels, passes = capsys.readouterr().out.splitlines()[-3:]
    assert "FAILED" in tests and "FAILED" not in kernels and "0 GB free" in passes
