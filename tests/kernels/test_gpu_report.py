from dataclasses import replace
from itertools import cycle

import pytest
import torch

from attribution_kernels import gpu_report
from attribution_kernels.dispatch import require_match

CPU = torch.device("cpu")


@pytest.fixture
def workloads(monkeypatch):
    """Tiny ones, with each PyTorch form standing in for its kernel."""
    monkeypatch.setattr(torch, "compile", lambda function, dynamic: function)
    loads = list(gpu_report.workloads(CPU, gpu_report.TINY))
    return list(map(gpu_report.without_triton, loads))


def test_the_baselines_compute_the_same_thing(workloads):
    for load in workloads:
        require_match(load.plain(*load.arguments), load.operation.torch_form(*load.arguments))


def test_each_workloads_row_has_its_times_its_gain_and_its_share_of_the_bandwidth(
    workloads, capsys, monkeypatch
):
    times = cycle([1e-4, 3e-4, 2e-4])
    monkeypatch.setattr(gpu_report, "seconds", lambda *_: next(times))
    for load in workloads:
        read = sum(value.nbytes for value in load.arguments if torch.is_tensor(value))
        assert gpu_report.report(CPU, [], [load], peak=4 * read / 1e-4, repeats=1)
        row = capsys.readouterr().out.splitlines()[-1].split()
        assert (row[0], row[-5:]) == (load.operation.name, ["100", "300", "200", "3.0×", "25%"])


def test_a_wrong_kernel_fails_and_is_not_timed(workloads, capsys):
    load = workloads[0]
    wrong = replace(load.operation, triton_form=lambda *arguments: load.plain(*arguments).mT)
    assert not gpu_report.report(CPU, [], [replace(load, operation=wrong)], peak=1e9, repeats=1)
    output = capsys.readouterr().out
    assert "FAILED  sketch" in output and "\nsketch" not in output


def test_says_when_there_is_no_gpu(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert gpu_report.main() == 1
    assert "No CUDA GPU" in capsys.readouterr().err
