"""A file's bytes, its text, decoded so that it can be written back byte for byte, and its rows."""

import codecs
import io
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Literal

from attribution.core.errors import BadRecord, library_errors, refusal
from attribution.corpus.limits import MAX_RECORD_CHARACTERS

logger = logging.getLogger(__name__)

BOM = "\ufeff"
BLANK = " \t\r\n\x0c\xa0\x1a" + BOM
"""What an empty line may hold. Old Windows tools end a file with 0x1A; joined files have marks inside."""
CHUNK_SIZE = 1 << 18

_COMPRESSED_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")
_MAGIC = {"gz": rb"\x1f\x8b", "zst": rb"\x28\xb5\x2f\xfd", "xz": rb"\xfd7zXZ\x00", "bz2": rb"BZh\d1AY&SY"}
_UNICODE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x19]")
_UNDECODED = re.compile("[\ud800-\udfff]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
# Other legacy encodings, read as Windows-1252, give runs of accents or capitals and symbols inside words.
_NOT_WESTERN = re.compile(r"[\xa1-\xff]{4,}|(?<=[a-z])[ŽŸÀ-ÖØ-Þ]|(?<=[a-z])[³¹¿](?=[a-z])|[\udc80-\udcff]")


@dataclass(frozen=True)
class Row:
    value: object = None
    line: int | None = None
    problem: str | None = None
    """Why it has no value."""
    raw: str = ""
    """Its text in the file."""
    separator: str = ""
    """The text between it and the row before, which is removed with it."""
    map_strings: Callable[[str, Callable[[str], str]], str] | None = field(default=None, compare=False)
    """Given `raw` and a function, the row's text with that applied to each of its strings."""

    def checked_value(self) -> object:
        if self.problem:
            raise BadRecord(self.problem)
        return self.value


class Overflow(str):
    """More of the row before, which was too long to hold at once."""


Piece = Row | Overflow | str
"""A text file's pieces add up to the file. A plain `str` is what surrounds the rows: a header, a bracket."""


def format_suffix(path: Path) -> str:
    """`.jsonl` for `train.JSONL.gz`."""
    name = Path(path.name.lower())
    return Path(name.stem).suffix if name.suffix in _COMPRESSED_SUFFIXES else name.suffix


def compression_of(path: Path) -> str | None:
    """xopen's name for a file's compression. It trusts names, but pandas's `.parquet.gz` is not gzip."""
    with path.open("rb") as file:
        head = file.read(10)
    return next((name for name, magic in _MAGIC.items() if re.match(magic, head)), None)


def open_compressed(path: Path, compression: str | None, mode: Literal["rb", "wb"]) -> BinaryIO:
    from xopen import xopen  # Here, so that a model's passes can run without it.

    return xopen(path, mode, format=compression, threads=0) if compression else path.open(mode)


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """The file, decompressed. An error while it is open is reported as damage to it."""
    damage = library_errors(path, "cannot be read", "If it was cut short or damaged, copy it again")
    with damage, open_compressed(path, compression_of(path), "rb") as file:
        yield file


class TextFile:
    """Streams a file's text. Bytes that its encoding lacks become surrogates, and spoil only their record."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        with open_bytes(path) as file:
            head = file.read(4096)
        marked = next((name for name in _UNICODE if head.startswith(BOM.encode(name))), None)
        self.bom = BOM if marked else ""
        self._known = marked or _unmarked_utf16(head) or (encoding or "").removesuffix("-sig")
        is_wide = self._known.startswith(("utf-16", "utf-32"))
        self._errors = "surrogatepass" if is_wide else "surrogateescape"
        if not is_wide and len(_CONTROL_BYTES.findall(head)) > 4 + len(head) // 20:
            raise refusal(path, "it is not a text file. Save it as JSONL, CSV or Parquet")

    @cached_property
    def encoding(self) -> str:
        return self._known or _utf8_or_cp1252(self.path)

    def chunks(self) -> Iterator[str]:
        return self._read(io.TextIOWrapper.read, CHUNK_SIZE)

    def lines(self) -> Iterator[str]:
        """Lines with their endings. One over the record limit comes in several parts."""
        return self._read(io.TextIOWrapper.readline, MAX_RECORD_CHARACTERS + 1)

    def head(self, size: int = CHUNK_SIZE) -> str:
        return next(self._read(io.TextIOWrapper.read, size), "")

    def encode(self, text: str) -> bytes:
        return text.encode(self.encoding, self._errors)

    def encoding_problem(self, text: str) -> str | None:
        if text.isascii():
            return None
        if _UNDECODED.search(text):
            name = self.encoding.upper()
            return f"it has bytes that are not {name}. Save the file as UTF-8, or name its --encoding"
        is_guessed = not self._known and self.encoding == "cp1252"
        if is_guessed and not _UNDECODED.search(self.encode(text).decode(errors=self._errors)):
            return "it is UTF-8, but earlier lines are Windows-1252. Save the whole file as UTF-8"
        return None

    def _read(self, read: Callable[[io.TextIOWrapper, int], str], size: int) -> Iterator[str]:
        """Asks for `encoding` only at text that is not ASCII, so a large ASCII file is not read twice."""
        with open_bytes(self.path) as file:
            stream = io.TextIOWrapper(file, self._known or "utf-8", self._errors, newline="")
            try:
                stream.read(len(self.bom))
                while text := read(stream, size):
                    if not (self._known or text.isascii() or self.encoding == "utf-8"):
                        text = text.encode(errors=self._errors).decode(self.encoding, self._errors)
                    yield text
            except UnicodeError:
                reason = f"it is not valid {self.encoding}. Save it as UTF-8, or name its --encoding"
                raise refusal(self.path, reason) from None


def _unmarked_utf16(head: bytes) -> str | None:
    """UTF-16 without a byte-order mark, known by the zero byte beside each space and line end."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > 10 * min(even, odd) and max(even, odd) > len(head) // 40:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _utf8_or_cp1252(path: Path) -> str:
    """Judges by the first stretch of the file that is not ASCII, and refuses any other encoding.

    charset-normalizer only suggests a name. It misread 45 of 100 small Windows-1252 files. Held to Unicode
    and Windows-1252, it misread 21 of 100 UTF-8 files with one stray byte, and refused "Hyvää päivää, ääliö".
    """
    with open_bytes(path) as file:
        while (sample := file.read(CHUNK_SIZE)) and sample.isascii():
            pass
        sample += file.read(CHUNK_SIZE)
    text, _ = codecs.utf_8_decode(sample, "surrogateescape", len(sample) < 2 * CHUNK_SIZE)
    if 3 * len(_UNDECODED.findall(text)) <= 2 * len(_NOT_ASCII.findall(text)):
        return "utf-8"
    text = sample.decode("cp1252", "surrogateescape")
    if 5 * sum(map(len, _NOT_WESTERN.findall(text))) > len(_NOT_ASCII.findall(text)):
        import charset_normalizer

        guess = charset_normalizer.from_bytes(sample).best()
        hint = f", which may be {guess.encoding}" if guess else ""
        raise refusal(path, f"it is not UTF-8 or Windows-1252. Convert it, or name its --encoding{hint}")
    logger.warning("%s is not UTF-8, so it is read as Windows-1252. --encoding names another.", path)
    return "cp1252"
