"""Locks that the system releases however their holder ends, so that none ever needs clearing by hand."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from attribution.core.progress import Progress, no_progress
from attribution.store.home import Home


def lease(path: Path) -> BinaryIO | None:
    """Marks a file as in use until the result is closed. None if the file has gone."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return None
    fcntl.flock(file, fcntl.LOCK_SH)
    if path.exists():  # It may have been removed while we waited.
        return file
    file.close()
    return None


@contextmanager
def unused(path: Path) -> Iterator[bool]:
    """Whether the file is there and nobody holds it. If so, nobody can until the block ends."""
    try:
        file = path.open("rb+")
    except OSError:
        yield False
        return
    with file:
        yield _try_lock(file) and path.exists()


@contextmanager
def only_build(home: Home, progress: Progress = no_progress) -> Iterator[None]:
    """Held by whoever builds, prunes or rolls back. Its holder may enter it again."""
    home.writable(home.path, home.builds)
    lock = FileLock(home.path / "build.lock", is_singleton=True)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        with progress("Waiting for another build of this home", None):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
