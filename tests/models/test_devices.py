"""What is said of the device, on simulated machines."""

import logging

import pytest
import torch

import tiny
from attribution.core import devices
from attribution.models.interpolation import TUNED


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Makes torch answer as it does on a machine with these cards."""

    def no_driver(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    def simulate(cards, cuda="13.0", starts=False, capability=(9, 0)):
        for name in ["nvidiactl", *(f"nvidia{card}" for card in range(cards))]:
            (tmp_path / name).touch()
        monkeypatch.setattr(devices, "DEVICE_FILES", tmp_path)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cards if cuda else 0)
        monkeypatch.setattr(torch.cuda, "mem_get_info", no_driver)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_100", "compute_120"])
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")

    return simulate


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_model_names_its_device_and_precision(base, machine, precision, caplog):
    machine(cards=0)
    with caplog.at_level(logging.INFO, devices.logger.name):
        tiny.load_stage(base, precision=precision)
    assert caplog.messages == [f"The model runs on the CPU in {precision}."]


@pytest.mark.parametrize(("cuda", "reason"), [("13.0", "Update the driver"), (None, "built without CUDA")])
def test_two_cards_that_torch_cannot_start_leave_the_work_to_the_cpu(base, machine, cuda, reason, caplog):
    machine(cards=2, cuda=cuda)
    assert tiny.load_stage(base).at(TUNED).device.type == "cpu"
    assert "has a GPU, but the CPU is used" in caplog.text and reason in caplog.text


def test_a_card_older_than_torchs_kernels_is_not_used(machine, caplog):
    machine(cards=2, starts=True, capability=(7, 5))
    assert devices.usable_cards() == 2
    machine(cards=2, starts=True, capability=(7, 0))
    assert devices.usable_cards() == 0
    devices.announce("It", torch.nn.Linear(1, 1))
    assert "as old as the Tesla V100" in caplog.text


@pytest.mark.parametrize("visible", ["", "-1"])
def test_cards_that_the_user_hid_get_no_warning(machine, monkeypatch, visible, caplog):
    machine(cards=1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    devices.announce("It", torch.nn.Linear(1, 1))
    assert "has a GPU" not in caplog.text
