"""Tells what kind of file a path is, and hands it to the reader for that kind."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from attribution.corpus.compression import format_suffix, open_bytes
from attribution.corpus.inspect_logs import eval_rows
from attribution.corpus.json_rows import json_pieces, starts_with_object_line
from attribution.corpus.options import ReadOptions
from attribution.corpus.prose_rows import prose_pieces
from attribution.corpus.rows import Piece, Row, refusal
from attribution.corpus.table_rows import table_pieces
from attribution.corpus.text_file import BLANK, TextFile

Container = Literal["columnar", "eval", "text"]

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".jsonlines")
TABLE_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
PROSE_UNITS = {".txt": "paragraph", ".text": "paragraph", ".md": "file", ".markdown": "file"}
_COLUMNAR_SUFFIXES = (".parquet", ".pq", ".arrow", ".feather")
DATA_SUFFIXES = (*JSON_SUFFIXES, *TABLE_DELIMITERS, *PROSE_UNITS, *_COLUMNAR_SUFFIXES, ".eval")

_PICKLE_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth", ".joblib", ".npy", ".npz")
_SAVE_AS = "Save it as JSONL, JSON, CSV, TSV, Parquet, Arrow, text or Markdown, with the matching extension"


def container_of(path: Path) -> Container:
    with open_bytes(path) as file:
        head = file.read(64)
    suffix = format_suffix(path)
    if head.startswith(b"version https://git-lfs"):
        raise refusal(str(path), "it is a Git LFS pointer, not the data. Run `git lfs pull`")
    if suffix in _PICKLE_SUFFIXES or head.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        raise refusal(str(path), f"pickles and array files can run code, so they are not opened. {_SAVE_AS}")
    if head.startswith(b"PK\x03\x04"):
        if suffix == ".eval":
            return "eval"
        raise refusal(str(path), "it is a zip archive or a workbook. Unpack it, or save the sheet as CSV")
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
    if suffix in JSON_SUFFIXES or (options.text_unit is None and starts_with_object_line(head)):
        return json_pieces(file, options.split)
    if suffix in TABLE_DELIMITERS:
        return table_pieces(file, TABLE_DELIMITERS[suffix], options.columns)
    if unit := options.text_unit or PROSE_UNITS.get(suffix):
        return prose_pieces(file, unit)
    if head.lstrip(BLANK).startswith(("{", "[")):
        return json_pieces(file, options.split)
    raise refusal(file.name, f"its format is not one that can be read. {_SAVE_AS}")
