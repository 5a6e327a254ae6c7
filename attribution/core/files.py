"""Writing files and folders so that they appear whole or not at all, and only to their owner."""

import errno
import fcntl
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from attribution.core.errors import InputError

PAGE_FILE = "page.html"
SCRATCH_PATTERN = f".{'[0-9a-f]' * 16}.part"
NO_ROOM = {
    os.strerror(errno.ENOSPC): errno.ENOSPC,
    os.strerror(errno.EDQUOT): errno.EDQUOT,
    "database or disk is full": errno.ENOSPC,
}


def new_id() -> str:
    """Sorts by time, and is safe as a file name."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def now() -> datetime:
    """In UTC, as the tables hold it."""
    return datetime.now(UTC).replace(tzinfo=None)


def scratch_path(folder: Path) -> Path:
    return folder / f".{secrets.token_hex(8)}.part"


def make_private_folder(folder: Path) -> None:
    """Makes the folder and its missing parents, closed to other users. Those that exist stay as they are."""
    for place in reversed([folder, *folder.parents]):
        if not place.is_dir():
            place.mkdir(mode=0o700, exist_ok=True)


def close_to_others(path: Path) -> None:
    """Leaves only the owner's permissions. A link is left alone, since its file may be someone else's."""
    with suppress(OSError):  # Some file systems have no permissions.
        found = path.lstat()
        is_own = stat.S_ISDIR(found.st_mode) or (stat.S_ISREG(found.st_mode) and found.st_nlink == 1)
        if is_own and found.st_mode & 0o077:  # Even a change to the same mode counts as touching it.
            path.chmod(stat.S_IMODE(found.st_mode) & ~0o077)


def publish(scratch: Path, destination: Path) -> None:
    """Renames, after making sure that a power cut cannot leave the new name on unwritten data."""
    for path in [scratch] if scratch.is_file() else [scratch, *scratch.rglob("*")]:
        close_to_others(path)
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
    scratch.replace(destination)


@contextmanager
def full_disk_as_os_error() -> Iterator[None]:
    """DuckDB, SQLite and safetensors report a full disk as errors of their own."""
    try:
        yield
    except Exception as error:
        for words, code in NO_ROOM.items():
            if words in str(error) and getattr(error, "errno", None) != code:
                raise OSError(code, os.strerror(code)) from error
        raise


@contextmanager
def replacing(destination: Path) -> Iterator[Path]:
    """Yields an empty file to write, which takes the destination's place if nothing goes wrong."""
    make_private_folder(destination.parent)
    scratch = scratch_path(destination.parent)
    try:
        with full_disk_as_os_error():
            scratch.touch(mode=0o600)
            yield scratch
            publish(scratch, destination)
    finally:
        scratch.unlink(missing_ok=True)


def refuse_taken(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists. Choose another place, or remove it.")


@contextmanager
def new_folder(destination: Path, scratch_in: Path | None = None) -> Iterator[Path]:
    """Yields a folder to fill, which becomes the destination if nothing goes wrong.

    It first removes the unfinished folders that killed processes left in the same place.
    """
    _sweep(place := scratch_in or destination.parent)
    refuse_taken(destination)
    make_private_folder(destination.parent)
    with full_disk_as_os_error(), _locked_scratch(place) as scratch:
        (draft := scratch / "draft").mkdir()
        yield draft
        publish(draft, destination)


@contextmanager
def _locked_scratch(place: Path) -> Iterator[Path]:
    """A private folder, locked for as long as its process lives."""
    while True:
        make_private_folder(scratch := scratch_path(place))
        try:
            lock = (scratch / "lock").open("ab")
        except FileNotFoundError:
            continue
        with lock:
            with suppress(OSError):  # Where there are no locks, nothing is swept either.
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not (scratch / "lock").exists():  # Another process swept it before it was locked.
                continue
            try:
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
            return


def _sweep(place: Path) -> None:
    for scratch in place.glob(SCRATCH_PATTERN):
        with suppress(OSError):  # It is in use, a file, or another user's.
            if not scratch.is_symlink() and scratch.stat().st_uid == os.getuid():
                with (scratch / "lock").open("ab") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(scratch)
