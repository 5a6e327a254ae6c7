"""Tells what kind of file a path is, and hands it to the reader for that kind."""

import codecs
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from attribution.core.errors import BadRecord, located, refusal, suggestion
from attribution.core.frozen import Frozen
from attribution.core.settings import Trainer
from attribution.corpus.fields import COLUMN_NAMES
from attribution.corpus.files import BLANK, BOM, Piece, Row, TextFile, format_suffix, open_bytes
from attribution.corpus.json_rows import eval_rows, json_pieces, starts_with_object_line
from attribution.corpus.limits import MAX_RECORD_CHARACTERS, MAX_RECORD_LINES, TOO_LARGE
from attribution.corpus.table_rows import table_pieces

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".jsonlines")
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
PROSE_UNITS = {".txt": "paragraph", ".text": "paragraph", ".md": "file", ".markdown": "file"}
_COLUMNAR_SUFFIXES = (".parquet", ".pq", ".arrow", ".feather")
DATA_SUFFIXES = (*JSON_SUFFIXES, *_DELIMITERS, *PROSE_UNITS, *_COLUMNAR_SUFFIXES, ".eval")

_PICKLE_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth", ".joblib", ".npy", ".npz")
_SAVE_AS = "Save it as JSONL, JSON, CSV, TSV, Parquet, Arrow, text or Markdown, with the matching extension"


class ReadOptions(Frozen):
    """How a corpus is to be read, where its files do not say."""

    columns: dict[str, str] = Field(default_factory=dict)
    """Our name for a field, then the user's: {"prompt": "question"}."""
    split: str | None = None
    """Which split of a hub data set or a folder. A data set with several defaults to `train`."""
    revision: str | None = None
    """The branch, tag or commit of a hub data set."""
    subset: str | None = None
    """The configuration of a hub data set that has several."""
    encoding: str | None = None
    """For text files that are not UTF-8, UTF-16, UTF-32 or Windows-1252."""
    text_unit: Literal["paragraph", "line", "file"] | None = None
    """One record of a text file. Defaults to a paragraph, and to the whole file for Markdown."""
    skip_invalid: bool = False
    """Go on past bad records."""
    trainer: Trainer | None = None
    """Whose rules to follow where trainers read a row differently."""

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, columns: dict[str, str]) -> dict[str, str]:
        for name in columns.keys() - COLUMN_NAMES.keys():
            remedy = f"Write --column FIELD=YOUR_COLUMN, where FIELD is one of: {', '.join(COLUMN_NAMES)}"
            problem = f"there is no field called {name!r}.{suggestion(name, COLUMN_NAMES)}"
            raise refusal(f"--column {name}={columns[name]}", f"{problem} {remedy}")
        return columns

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise refusal(f"Unknown encoding {encoding!r}", "use a name such as cp1251 or gbk") from None


def format_of(path: Path) -> Literal["columnar", "eval", "table", "text"]:
    with open_bytes(path) as file:
        head = file.read(64)
    suffix = format_suffix(path)
    if head.startswith(b"version https://git-lfs"):
        raise refusal(path, "it is a Git LFS pointer, not the data. Run `git lfs pull`")
    if suffix in _PICKLE_SUFFIXES or head.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        raise refusal(path, f"pickles and array files can run code, so they are not opened. {_SAVE_AS}")
    if head.startswith(b"PK\x03\x04") and suffix == ".eval":
        return "eval"
    if head.startswith(b"PK\x03\x04"):
        raise refusal(path, "it is a zip archive or a workbook. Unpack it, or save the sheet as CSV")
    if suffix in _COLUMNAR_SUFFIXES or head.startswith((b"PAR1\x15", b"ARROW1\0", b"\xff\xff\xff\xff")):
        return "columnar"
    return "table" if suffix in _DELIMITERS else "text"


def file_rows(path: Path, options: ReadOptions) -> Iterator[Row]:
    if (kind := format_of(path)) == "columnar":
        from attribution.corpus.arrow_rows import columnar_rows

        yield from columnar_rows(path)
    elif kind == "eval":
        yield from eval_rows(path)
    else:
        file = TextFile(path, options.encoding)
        for piece in text_pieces(file, options):
            if isinstance(piece, Row):
                problem = file.encoding_problem(piece.raw)
                yield replace(piece, value=None, problem=problem) if problem else piece


def text_pieces(file: TextFile, options: ReadOptions) -> Iterator[Piece]:
    suffix, head = format_suffix(file.path), file.head()
    with located(file.path):
        if suffix in JSON_SUFFIXES or (options.text_unit is None and starts_with_object_line(head)):
            yield from json_pieces(file, options.split)
        elif suffix in _DELIMITERS:
            yield from table_pieces(file, _DELIMITERS[suffix], options.columns)
        elif unit := options.text_unit or PROSE_UNITS.get(suffix):
            yield from _prose_pieces(file, unit)
        elif head.lstrip(BLANK).startswith(("{", "[")):
            yield from json_pieces(file, options.split)
        else:
            raise BadRecord(f"its format is not one that can be read. {_SAVE_AS}")


def _prose_pieces(file: TextFile, unit: str) -> Iterator[Piece]:
    """A record for each paragraph, each line, or the whole file."""
    gap: list[str] = []
    lines: list[str] = []
    start = length = 0
    for number, line in enumerate(file.lines(), 1):
        is_blank = not line.strip(BLANK)
        if lines and (unit == "line" or (unit == "paragraph" and is_blank)):
            yield _prose_row("".join(lines), start, "".join(gap))
            gap, lines, length = [], [], 0
        if not lines and not is_blank:
            start = number
        if not start:
            yield line
            continue
        (gap if is_blank and not lines else lines).append(line)
        length += len(line)
        if length > MAX_RECORD_CHARACTERS or len(lines) + len(gap) > MAX_RECORD_LINES:
            raise BadRecord(f"{TOO_LARGE}, or pass --text-unit line", start)
    yield _prose_row("".join(lines), start, "".join(gap)) if lines else "".join(gap)


def _prose_row(raw: str, line: int, separator: str) -> Row:
    text = raw.replace("\r\n", "\n").replace("\r", "\n").lstrip(BOM).rstrip(BLANK)
    return Row({"text": text}, line, raw=raw, separator=separator, map_strings=partial(_map_prose, text))


def _map_prose(text: str, raw: str, function: Callable[[str], str]) -> str:
    new = function(text).replace("\n", "\r\n" if "\r\n" in raw else "\n")
    return new + raw[len(raw.rstrip(BLANK)) :]
