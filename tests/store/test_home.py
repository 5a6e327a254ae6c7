"""A home that cannot be written, and one whose corpus has moved on."""

import json
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

import tiny
from attribution import InputError
from attribution.core.settings import ModelSettings
from attribution.store.database import POINTER_FILE
from attribution.store.home import FORMAT, MARKER_FILE, Home
from attribution.store.manifest import IndexSettings
from attribution.store.rollback import rollback
from attribution.store.stamps import corpus_notices, stamp_inputs

NOBODY = 65534


@contextmanager
def read_only(folder):
    """Permissions do not bind root, so root acts as another user meanwhile."""
    user = os.geteuid()
    folder.chmod(0o555)
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)
        folder.chmod(0o755)


@pytest.fixture
def empty_home():
    """Outside pytest's folder, which other users cannot enter."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, MARKER_FILE).write_text(json.dumps({"format": FORMAT}))
        Path(folder, POINTER_FILE).write_text(json.dumps({"build_id": None}))
        yield Home(Path(folder))


@pytest.mark.parametrize("write", [Home.create, Home.writable, lambda home: rollback(home=home.path)])
def test_a_read_only_home_opens_and_is_refused_to_writers(empty_home, write):
    with read_only(empty_home.path):
        assert empty_home.open().current_build_id() is None
        with pytest.raises(InputError, match=f"{empty_home.path} is read-only.*--home"):
            write(empty_home)


def test_only_the_folders_that_a_command_writes_need_be_writable(empty_home):
    empty_home.scratch.mkdir()
    empty_home.scratch.chmod(0o777)
    with read_only(empty_home.path):
        assert empty_home.writable() == empty_home
        with pytest.raises(InputError, match="is read-only"):
            empty_home.writable(empty_home.runs)


@pytest.mark.parametrize("change", ["edited", "joined by another file", "deleted"])
def test_a_corpus_that_has_moved_on_is_named(tmp_path, change):
    for name in ("moving", "still"):
        (tmp_path / name).mkdir()
        tiny.write_jsonl(tmp_path / name / "a.jsonl", [tiny.chat("Hello", "Hi")])
    moving, still = str(tmp_path / "moving"), str(tmp_path / "still")
    settings = IndexSettings(corpora=(moving, still), model=ModelSettings(model="lab/model"))
    manifest = SimpleNamespace(settings=settings, stamps=stamp_inputs(settings))
    assert corpus_notices(manifest) == []
    if change == "deleted":
        shutil.rmtree(moving)
    else:
        tiny.write_jsonl(
            Path(moving, "a.jsonl" if change == "edited" else "b.jsonl"), [tiny.chat("No", "No")]
        )
    [notice] = corpus_notices(manifest)
    assert notice.startswith(moving) and "attribution index" in notice
