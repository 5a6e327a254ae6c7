"""Compressed files, known by their first bytes rather than their names."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal

from attribution.core.errors import first_line
from attribution.corpus.rows import refusal

_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")
_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ\x00": "xz"}


def format_suffix(path: Path) -> str:
    """`.jsonl` for `train.JSONL.gz`."""
    name = Path(path.name.lower())
    return Path(name.stem).suffix if name.suffix in _SUFFIXES else name.suffix


def compression_of(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(10)
    if head.startswith(b"BZh") and head[4:] == b"1AY&SY":
        return "bzip2"
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)


def open_compressed(path: Path, compression: str | None, mode: Literal["rb", "wb"]) -> Any:
    if compression is None:
        return path.open(mode)
    if compression == "zstd":
        import pyarrow as pa

        # Unlike the zstandard package's, Arrow's reader notices a truncated file.
        opened = pa.input_stream if mode == "rb" else pa.output_stream
        return opened(str(path), compression="zstd")
    return {"gzip": gzip, "bzip2": bz2, "xz": lzma}[compression].open(path, mode)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with open_compressed(path, compression_of(path), "rb") as file:
            yield file
    except PermissionError:
        raise refusal(str(path), "permission denied. Make the file readable") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = f"cannot be read ({first_line(error)}). If it was cut short or damaged, copy it again"
        raise refusal(str(path), reason) from None
