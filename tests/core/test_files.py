"""What is written is private, whole, and leaves nothing behind."""

import errno
import os
import subprocess
import sys

import duckdb
import pytest

import attribution
from attribution.core.files import new_folder, replacing
from attribution.store.home import Home
from stored_runs import numbered, store_run, write_lines

KILLED = """
import os, pathlib, sys
from attribution.core.files import new_folder

with new_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "train.jsonl").write_text("private")
    os.kill(os.getpid(), 9)
"""


@pytest.fixture
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def open_to_others(folder):
    return [path for path in [folder, *folder.rglob("*")] if path.stat().st_mode & 0o077]


def test_a_home_and_a_cleaned_corpus_are_private(case, tmp_path, open_umask):
    corpus, home = write_lines(tmp_path / "c.jsonl", numbered(4)), tmp_path / "home"
    attribution.index(corpus, home=home, sketch_width=64, **case.options)
    attribution.trace(case.report, home=home, explain=False, replay_tokens=0)
    (tmp_path / "out").mkdir(mode=0o700)
    attribution.clean(top=1, output=tmp_path / "out", home=home)
    assert open_to_others(home) == [home / "build.lock"]  # Which is empty.
    assert open_to_others(tmp_path / "out") == []

    (home / "runs").chmod(0o755)
    Home.at(home).create()
    assert open_to_others(home / "runs") == []


def test_unfinished_work_is_private_too(tmp_path, open_umask):
    with new_folder(tmp_path / "out"), replacing(tmp_path / "page.html") as page:
        page.write_text("private")
        assert [path.stat().st_mode & 0o077 for path in tmp_path.iterdir()] == [0, 0]


def test_what_a_killed_process_left_is_swept_and_work_under_way_is_not(tmp_path):
    (tmp_path / ".mine.part").mkdir()
    with new_folder(tmp_path / "slow") as slow:
        assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "out"]).returncode == -9
        assert list(tmp_path.rglob("train.jsonl"))
        with new_folder(tmp_path / "other"):
            assert slow.exists() and not list(tmp_path.rglob("train.jsonl"))
    assert {path.name for path in tmp_path.iterdir()} == {".mine.part", "slow", "other"}


def test_duckdb_on_a_full_disk_raises_what_python_does(tmp_path):
    with pytest.raises(OSError) as full, new_folder(tmp_path / "run"):
        raise duckdb.IOException('Could not write file "runs.parquet": No space left on device')
    assert full.value.errno == errno.ENOSPC and not list(tmp_path.iterdir())


def test_a_run_whose_page_cannot_be_written_is_not_kept(tmp_path):
    run = store_run(tmp_path / "home", [write_lines(tmp_path / "c.jsonl", numbered(2))], [[1]])
    with pytest.raises(OSError), run.whole_or_absent():
        raise OSError(errno.ENOSPC, "")
    assert attribution.sql("from runs", home=run.home.path) == []
