import os
from types import SimpleNamespace

import pytest
import torch

from attribution import InputError
from attribution.core import pass_cache
from attribution.core.pass_cache import BoundedFolder, PassCache

FILE_BYTES = 4200
"""A little over what `computed` stores for a key."""


def computed(folder, keys, files=10, scope="model"):
    """The keys that a new trace has to compute. Whatever it finds must be right."""
    missed = []

    def compute(places):
        missed.extend(keys[place] for place in places)
        return [[torch.full([1000], float(keys[place])), torch.zeros(0, 3)] for place in places]

    found = PassCache(BoundedFolder(folder, files * FILE_BYTES)).within(scope).each(keys, compute)
    assert [(values.unique().item(), empty.shape) for values, empty in found] == [(it, (0, 3)) for it in keys]
    return missed


def test_only_new_keys_are_computed_and_each_once(tmp_path):
    assert computed(tmp_path, [1, 2, 1]) == [1, 2]
    assert computed(tmp_path, [3, 2, 1]) == [3]
    assert computed(tmp_path, [1], scope="another model") == [1]
    assert {path.stat().st_mode & 0o077 for path in tmp_path.iterdir()} == {0}


def test_the_least_recently_used_make_room_and_other_files_stay(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    computed(tmp_path, [1, 2, 3], files=3)
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    computed(tmp_path, [1, 3])
    computed(tmp_path, [4], files=3)
    assert computed(tmp_path, [1, 2, 3, 4]) == [2] and (tmp_path / "notes.txt").exists()


def test_a_trace_larger_than_the_cache_leaves_its_start_for_the_next(tmp_path):
    computed(tmp_path, [1, 2, 3, 4, 5], files=3)
    assert computed(tmp_path, [1, 2, 3, 4, 5], files=3) == [4, 5]
    assert len(list(tmp_path.iterdir())) == 3


def test_a_nearly_full_disk_is_left_to_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(pass_cache.shutil, "disk_usage", lambda _: SimpleNamespace(free=10 * FILE_BYTES))
    computed(tmp_path, [1, 2, 3])
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("damage", [lambda it: b"", lambda it: it[:-9], lambda it: it[:-9] + b"\1" * 9])
def test_a_damaged_file_is_made_again(tmp_path, damage):
    computed(tmp_path, [1])
    [path] = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [computed(tmp_path, [1]) for _ in range(2)] == [[1], []]


def test_a_folder_that_cannot_be_written_keeps_nothing(tmp_path):
    (tmp_path / "taken").touch()
    assert [computed(tmp_path / "taken", [1]) for _ in range(2)] == [[1], [1]]


@pytest.mark.parametrize("size", ["2 GB", "-1", "nan", "inf"])
def test_a_size_that_is_no_number_of_gigabytes_is_refused(tmp_path, monkeypatch, size):
    monkeypatch.setenv("ATTRIBUTION_CACHE_GB", size)
    with pytest.raises(InputError, match="ATTRIBUTION_CACHE_GB is"):
        PassCache.at(tmp_path)
