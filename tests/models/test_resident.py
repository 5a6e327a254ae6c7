import os
import sys

import psutil
import pytest
import torch
from safetensors.torch import load_file, save_file

from attribution.models.resident import page_out

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked")


@pytest.fixture
def path(tmp_path):
    save_file({"weight": torch.ones(2048, 2048)}, path := tmp_path / "weights.safetensors")
    with path.open() as file:
        os.fsync(file.fileno())
    return path


def resident(path):
    return sum(it.rss for it in psutil.Process().memory_maps() if it.path == str(path))


def test_a_mapped_weight_leaves_memory_and_comes_back(path):
    mounts = [it for it in psutil.disk_partitions(all=True) if path.is_relative_to(it.mountpoint)]
    if max(mounts, key=lambda it: len(it.mountpoint)).fstype not in ("ext4", "xfs", "btrfs"):
        pytest.skip("the file may be nowhere but in memory")
    weight = load_file(path)["weight"]
    assert weight.all() and resident(path) >= weight.nbytes
    page_out(weight.T)
    assert resident(path) < weight.nbytes / 2
    assert weight.all()


def test_a_change_to_a_mapped_weight_is_not_lost(path):
    weight = load_file(path)["weight"].add_(1)
    page_out(weight)
    assert (weight == 2).all()
