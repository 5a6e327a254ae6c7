"""Tells what kind of file a path is, and hands it to the reader for that kind."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from attribution.corpus.files import BLANK, BOM, TextFile, format_suffix, open_bytes
from attribution.corpus.inspect_logs import eval_rows
from attribution.corpus.json_rows import json_pieces, starts_with_object_line
from attribution.corpus.limits import MAX_RECORD_CHARACTERS, MAX_RECORD_LINES, TOO_LARGE, BadRecord
from attribution.corpus.options import ReadOptions
from attribution.corpus.rows import Piece, Row, located, refusal
from attribution.corpus.table_rows import table_pieces

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".jsonlines")
TABLE_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
PROSE_UNITS = {".txt": "paragraph", ".text": "paragraph", ".md": "file", ".markdown": "file"}
_COLUMNAR_SUFFIXES = (".parquet", ".pq", ".arrow", ".feather")
DATA_SUFFIXES = (*JSON_SUFFIXES, *TABLE_DELIMITERS, *PROSE_UNITS, *_COLUMNAR_SUFFIXES, ".eval")

_PICKLE_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth", ".joblib", ".npy", ".npz")
_SAVE_AS = "Save it as JSONL, JSON, CSV, TSV, Parquet, Arrow, text or Markdown, with the matching extension"


def container_of(path: Path) -> Literal["columnar", "eval", "text"]:
    with open_bytes(path) as file:
        head = file.read(64)
    suffix = format_suffix(path)
    if head.startswith(b"version https://git-lfs"):
        raise refusal(path, "it is a Git LFS pointer, not the data. Run `git lfs pull`")
    if suffix in _PICKLE_SUFFIXES or head.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        raise refusal(path, f"pickles and array files can run code, so they are not opened. {_SAVE_AS}")
    if head.startswith(b"PK\x03\x04"):
        if suffix == ".eval":
            return "eval"
        raise refusal(path, "it is a zip archive or a workbook. Unpack it, or save the sheet as CSV")
    if suffix in _COLUMNAR_SUFFIXES or head.startswith((b"PAR1\x15", b"ARROW1\0", b"\xff\xff\xff\xff")):
        return "columnar"
    return "text"


def file_rows(path: Path, options: ReadOptions) -> Iterator[Row]:
    container = container_of(path)
    if container == "columnar":
        from attribution.corpus.arrow_rows import columnar_rows

        yield from columnar_rows(path)
    elif container == "eval":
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
        elif suffix in TABLE_DELIMITERS:
            yield from table_pieces(file, TABLE_DELIMITERS[suffix], options.columns)
        elif unit := options.text_unit or PROSE_UNITS.get(suffix):
            yield from _prose_pieces(file, unit)
        elif head.lstrip(BLANK).startswith(("{", "[")):
            yield from json_pieces(file, options.split)
        else:
            raise BadRecord(f"its format is not one that can be read. {_SAVE_AS}")


def _prose_pieces(file: TextFile, unit: str) -> Iterator[Piece]:
    """A record for each paragraph, each line, or the whole file."""
    lines: list[str] = []
    gap: list[str] = []
    start = length = 0
    for number, line in enumerate(file.lines(), 1):
        is_blank = not line.strip(BLANK)
        if lines and (unit == "line" or (unit == "paragraph" and is_blank)):
            yield _prose_row(lines, gap, start)
            lines, gap, length = [], [], 0
        if is_blank and not start:
            yield line
            continue
        if not lines and not is_blank:
            start = number
        (gap if is_blank and not lines else lines).append(line)
        length += len(line)
        if length > MAX_RECORD_CHARACTERS or len(lines) + len(gap) > MAX_RECORD_LINES:
            raise BadRecord(f"{TOO_LARGE}, or pass --text-unit line", start)
    yield _prose_row(lines, gap, start) if lines else "".join(gap)


def _prose_row(lines: list[str], gap: list[str], start: int) -> Row:
    raw = "".join(lines)
    text = raw.replace("\r\n", "\n").replace("\r", "\n").lstrip(BOM).rstrip(BLANK)
    return Row({"text": text}, start, raw=raw, separator="".join(gap))
