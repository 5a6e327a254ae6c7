"""A stand-in for a machine's second GPU. What is copied to it stays on the CPU."""

import torch

from attribution.store import gpu_copy


def attach(monkeypatch, free_bytes=2**40):
    monkeypatch.setattr(gpu_copy, "current_gpu", lambda: torch.device("cpu", 1))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free_bytes, 2**40))


def detach(monkeypatch):
    monkeypatch.setattr(gpu_copy, "current_gpu", lambda: None)


def notices(caplog):
    return [record.message for record in caplog.records if record.name == gpu_copy.__name__]
