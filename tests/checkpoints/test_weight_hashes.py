import os

import pytest

from attribution.checkpoints import weight_hashes
from attribution.checkpoints.weight_hashes import hash_weights
from attribution.core.fingerprints import fingerprint_files


@pytest.fixture
def hashed(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(weight_hashes, "LEAST_BYTES", 0)
    monkeypatch.setattr(weight_hashes, "SETTLED_SECONDS", -1)
    monkeypatch.setattr(
        weight_hashes, "fingerprint_files", lambda it: calls.append(it) or fingerprint_files(it)
    )
    return calls


@pytest.fixture
def weights(tmp_path):
    (path := tmp_path / "model.safetensors").write_bytes(b"first")
    return path


def test_untouched_files_are_read_once(weights, hashed):
    assert hash_weights([weights]) == hash_weights([weights]) == fingerprint_files([weights])
    assert len(hashed) == 1


def test_a_rewrite_shows_though_its_size_and_modification_time_are_the_same(weights, hashed):
    before, stat = hash_weights([weights]), weights.stat()
    while weights.stat().st_ctime_ns == stat.st_ctime_ns:
        weights.write_bytes(b"other")
    os.utime(weights, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert before != hash_weights([weights]) == fingerprint_files([weights])


def test_a_file_that_was_just_written_is_read_every_time(weights, hashed, monkeypatch):
    monkeypatch.setattr(weight_hashes, "SETTLED_SECONDS", 3600)
    assert hash_weights([weights]) == hash_weights([weights]) and len(hashed) == 2


@pytest.mark.parametrize("damage", ["emptied", "no folder"])
def test_a_broken_cache_changes_no_hash(weights, hashed, damage, tmp_path, monkeypatch):
    hash_weights([weights])
    [entry] = (tmp_path / "cache/attribution/weights").iterdir()
    entry.write_bytes(b"")
    if damage == "no folder":
        monkeypatch.setenv("XDG_CACHE_HOME", str(weights))
    assert hash_weights([weights]) == fingerprint_files([weights])
