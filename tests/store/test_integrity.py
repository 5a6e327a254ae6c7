"""Which stored files are hashed, and that damage is noticed all the same."""

import os
import shutil
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest

import attribution
import tiny
from attribution.core.errors import InputError
from attribution.core.progress import no_progress
from attribution.core.runner import Runner
from attribution.demo import corpus as demo
from attribution.sketches import cache
from attribution.sketches.cache import SketchCache
from attribution.store import integrity
from attribution.store.build import Build
from attribution.store.home import Home
from attribution.store.segments import Segments, peek_segment, write_segment

FILES = {
    "sketches": "sketches/*/*",
    "embeddings": "embeddings/*/*",
    "index_file": "builds/2*/*.faiss",
    "documents_file": "builds/2*/documents.parquet",
}


@pytest.fixture
def home(case, tmp_path):
    """Built where it lies, since a copy's files all count as touched."""
    corpus = tiny.write_jsonl(tmp_path / "c.jsonl", demo.records()[:6])
    attribution.index(corpus, home=tmp_path / "home", sketch=True, sketch_width=256, **case.options)
    return tmp_path / "home"


@pytest.fixture
def hashed(monkeypatch):
    paths, fingerprint_files = [], integrity.fingerprint_files
    monkeypatch.setattr(integrity, "fingerprint_files", lambda it: paths.extend(it) or fingerprint_files(it))
    return paths


def flip_a_bit(path, place=None):
    """In place, and with the size and the modification time kept."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2 if place is None else place] ^= 1
    with path.open("r+b") as file:
        file.write(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_trace_hashes_nothing_that_is_untouched(case, home, hashed, tmp_path):
    attribution.trace(case.report, home=home, explain=False, replay_tokens=0)
    assert hashed == []
    Build.current(Home.at(home)).verify()
    assert set(hashed) == {path for pattern in FILES.values() for path in home.glob(pattern)}

    copy = shutil.copytree(home, tmp_path / "copy")
    assert Build.current(Home.at(copy)).index_file in hashed
    attribution.index(home=copy)
    hashed.clear()
    attribution.trace(case.report, home=copy, explain=False, replay_tokens=0)
    assert hashed == []


@pytest.mark.parametrize("damage", [flip_a_bit, lambda path: os.truncate(path, 100), os.unlink])
def test_damage_after_the_build_is_noticed(home, damage):
    for name, pattern in FILES.items():
        damage(next(home.glob(pattern)))
        with pytest.raises(InputError, match="damaged"):
            getattr(Build.current(Home.at(home)), name)


def test_damage_during_a_build_is_not_published(home):
    class Damaging(Runner):
        def shards(self, description, shards, models):
            if description == "Sketching":  # The embeddings have been checked by now.
                flip_a_bit(next(home.glob(FILES["embeddings"])))

    before = Home.at(home).current_build_id()
    with pytest.raises(InputError, match="damaged"):
        attribution.index(home=home, runner=Damaging())
    assert Home.at(home).current_build_id() == before
    assert attribution.index(home=home).embedded


def add_sketch(folder, key):
    before = set(folder.iterdir())
    write_segment(folder, [key], np.ones((1, 256), np.int8))
    return next(iter(set(folder.iterdir()) - before), None)


def test_only_the_cached_sketches_that_are_used_are_hashed(home, hashed):
    build = Build.current(Home.at(home))
    paths = {key: add_sketch(build.sketch_folder, key) for key in ["one", "two", "three"]}
    sketches = SketchCache(build, None, no_progress)
    hashed.clear()
    for key in ["two", "two", "one"]:
        assert len(sketches.containing([key]).rows_of([key])) == 1
    assert hashed == [paths["two"], paths["one"]]


@pytest.mark.parametrize("damaged", [b"wanted", b"\1" * 256], ids=["key", "codes"])
def test_a_damaged_cached_sketch_is_made_again(home, monkeypatch, damaged):
    build = Build.current(Home.at(home))
    path = add_sketch(build.sketch_folder, "wanted")
    flip_a_bit(path, path.read_bytes().index(damaged))
    monkeypatch.setattr(cache, "sketch_documents", lambda *_: add_sketch(build.sketch_folder, "wanted"))
    monkeypatch.setattr(Build, "documents", lambda *_: [Mock(content_hash="wanted")])
    found = SketchCache(build, MagicMock(), no_progress).containing(["wanted"])
    assert found.take(found.rows_of(["wanted"]))[0].tolist() == [[1] * 256]


def test_no_flipped_bit_makes_an_unchecked_segment_unsafe_to_search(tmp_path):
    write_segment(tmp_path, ["one", "two"], np.ones((2, 8), np.int8))
    content, refused = next(tmp_path.iterdir()).read_bytes(), 0
    for bit in range(8 * len(content)):
        altered = bytearray(content)
        altered[bit // 8] ^= 1 << bit % 8
        (path := tmp_path / str(bit)).write_bytes(altered)
        segment = peek_segment(path)
        refused += not segment
        assert set(Segments([segment] if segment else []).rows_of(["one"])) <= {0, 1}
        path.unlink()
    assert refused
