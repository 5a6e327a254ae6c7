"""The GPU command, on the CPU."""

import os
import re
import subprocess
import sys
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

import attribution
from benchmarks import gpu


@pytest.fixture
def main(monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpu", *map(str, arguments)])
        return gpu.main()

    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    return run


def test_every_step_runs_at_a_tiny_size(tmp_path):
    process = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", "--tiny", "--folder", tmp_path],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "XDG_CACHE_HOME": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    summary = dict(line.split(maxsplit=1) for line in process.stdout.splitlines()[-4:])
    assert list(summary) == ["tests", "kernels", "index", "trace"]
    assert all(re.fullmatch(r"[\d.]+ s, [\d.]+ GB on the host", summary[step]) for step in ("index", "trace"))
    timed = set(re.findall(r"^(\w+) .*× +\d+%$", process.stdout, re.MULTILINE))
    assert timed == {"sketch", "token_scores", "best_matches", "top_k"}
    assert "Nothing was trained" not in process.stderr
    home = tmp_path / "tiny" / "home"
    assert attribution.sql("select base from runs", home=home) == [{"base": str(tmp_path / "tiny" / "base")}]
    assert len(attribution.sql("from candidates where gradient_score <> 0", home=home)) == gpu.TINY.documents


def test_the_full_model_has_the_parameters_of_llama_3_8b():
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model("llama", **gpu.FULL.model))
    assert model.num_parameters() == 8_030_261_248 < gpu.FULL.disk_bytes / 2


def test_says_when_there_is_no_gpu(main, capsys):
    assert main() == 1
    assert "No CUDA GPU" in capsys.readouterr().err


@pytest.mark.parametrize(("step", "message"), [("trace", "needs index"), ("traces", "no step traces")])
def test_a_step_that_cannot_run_is_refused(main, capsys, step, message):
    with pytest.raises(SystemExit, match="2"):
        main(step, "--tiny")
    assert message in capsys.readouterr().err


def test_a_failed_step_fails_the_command_and_the_others_still_run(main, monkeypatch, capsys):
    monkeypatch.setattr(
        subprocess, "run", lambda words, cwd: subprocess.CompletedProcess(words, "pytest" in words)
    )
    monkeypatch.setattr(gpu.shutil, "disk_usage", lambda folder: SimpleNamespace(free=0))
    assert main("--tiny") == 1
    tests, kernels, index, trace = capsys.readouterr().out.splitlines()[-4:]
    assert "FAILED" in tests and "FAILED" not in kernels and "0 GB free" in index and "no index" in trace


def test_the_peak_on_the_card_is_what_the_command_added(monkeypatch):
    readings, seen = [1e9, 5e9, 2e9], Event()

    def used():
        if len(readings) == 1:
            seen.set()
        return readings.pop(0) if readings else 1e9

    monkeypatch.setattr(gpu, "used_on_cards", used)
    monkeypatch.setattr(gpu, "run", lambda *_: seen.wait(30) and "3 s, 1 GB")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert gpu.measure("index") == "3 s, 1 GB on the host, 4.00 GB on the GPU"
