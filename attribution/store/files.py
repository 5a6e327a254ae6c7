"""Writing files and folders so that they appear whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from attribution.core.errors import InputError

PAGE_FILE = "page.html"


def new_id() -> str:
    """Sorts by time, and is safe as a file name."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def now() -> datetime:
    """In UTC, as the tables hold it."""
    return datetime.now(UTC).replace(tzinfo=None)


def scratch_path(folder: Path) -> Path:
    return folder / f".{secrets.token_hex(8)}.part"


def publish(scratch: Path, destination: Path) -> None:
    """Renames, after making sure that a power cut cannot leave the new name on unwritten data."""
    for path in [scratch] if scratch.is_file() else scratch.rglob("*"):
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
    scratch.replace(destination)


@contextmanager
def full_disk_as_os_error() -> Iterator[None]:
    """DuckDB and safetensors report a full disk as errors of their own."""
    try:
        yield
    except Exception as error:
        for code in (errno.ENOSPC, errno.EDQUOT):
            if os.strerror(code) in str(error) and getattr(error, "errno", None) != code:
                raise OSError(code, os.strerror(code)) from error
        raise


@contextmanager
def replacing(destination: Path) -> Iterator[Path]:
    """Yields a path to write, which takes the destination's place if nothing goes wrong."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_path(destination.parent)
    try:
        yield scratch
        publish(scratch, destination)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def new_folder(destination: Path, scratch_in: Path | None = None) -> Iterator[Path]:
    """Yields a folder to fill, which becomes the destination if nothing goes wrong."""
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise InputError(f"{destination} already exists. Choose another place, or remove it.")
    destination.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_path(scratch_in or destination.parent)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        publish(scratch, destination)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
