"""JSON as lines, an array, an array inside an object, or a zip archive, one record in memory at a time.

`json` parses each record, and this module only finds where it ends. ijson gives no record's line or text, and
refuses NaN, raw tabs, integers past 64 bits and trailing commas, all of which training files hold.
"""

import io
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from attribution.core.errors import BadRecord, library_errors
from attribution.corpus.fields import fold, names_of
from attribution.corpus.files import BLANK, CHUNK_SIZE, Overflow, Piece, Row, TextFile, format_suffix
from attribution.corpus.inspect_logs import condense_sample
from attribution.corpus.limits import MAX_RECORD_CHARACTERS, TOO_LARGE, load_json, value_end
from attribution.corpus.messages import is_conversation, is_message

_LIST_KEYS = ("data", "samples", "records", "rows", "examples", "items", "instances", "dataset")
_CONTENT_KEYS = set(map(fold, names_of("messages", "prompt", "text", "chosen")))
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"(\s*:)?')
_NOT_BLANK = re.compile(f"[^{BLANK}]")


def json_pieces(file: TextFile, split: str | None) -> Iterator[Piece]:
    return _line_pieces(file) if _is_json_lines(file) else _document_pieces(file, split)


def map_json_strings(raw: str, function: Callable[[str], str]) -> str:
    """Applies a function to each string that is a value. All that it leaves alone keeps its spelling."""
    is_escaped = raw.isascii()

    def mapped(found: re.Match[str]) -> str:
        with suppress(json.JSONDecodeError):
            if not found[1] and (new := function(old := json.loads(found[0], strict=False))) != old:
                return json.dumps(new, ensure_ascii=is_escaped)
        return found[0]

    return _STRING.sub(mapped, raw)


def eval_rows(path: Path) -> Iterator[Row]:
    """The samples of an Inspect `.eval` log, which is a zip archive with a JSON file for each."""
    if sys.version_info >= (3, 14):
        from zipfile import ZipFile
    else:
        from backports.zstd.zipfile import ZipFile  # Inspect compresses its archives with zstd.

    remedy = "Try `inspect log convert --to json` on it"
    with library_errors(path, "cannot be read", remedy), ZipFile(path) as archive:
        # A sample that was retried is in the archive twice. Its name then means the later one.
        for name in dict.fromkeys(archive.namelist()):
            if name.startswith("samples/") and name.endswith(".json"):
                with io.TextIOWrapper(archive.open(name), "utf-8", "surrogateescape") as sample:
                    row = _parse(sample.read(MAX_RECORD_CHARACTERS + 1), 1)
                yield Row(condense_sample(row.value), problem=row.problem)


def starts_with_object_line(text: str) -> bool:
    first, *_ = re.split("[\r\n]", text.lstrip(BLANK), maxsplit=1)
    return isinstance(_parse(first, 1).value, dict)


def _is_json_lines(file: TextFile) -> bool:
    first, *rest = re.split("[\r\n]", file.head().strip(BLANK), maxsplit=1)
    if format_suffix(file.path) not in (".jsonl", ".ndjson", ".jsonlines"):
        return bool(rest) and starts_with_object_line(first)
    if first.startswith("["):
        return is_conversation(_parse(first, 1).value)
    return first.strip() != "{"


def _line_pieces(file: TextFile) -> Iterator[Piece]:
    number, overflowing = 0, False
    for line in file.lines():
        if overflowing:
            yield Overflow(line)
        else:
            number += 1
            yield _parse(line, number) if line.strip(BLANK) else line
        overflowing = not line.endswith(("\n", "\r"))


def _parse(raw: str, line: int) -> Row:
    if len(raw) > MAX_RECORD_CHARACTERS:
        return Row(line=line, problem=TOO_LARGE, raw=raw)
    try:
        return Row(load_json(raw.strip(BLANK), strict=False), line, raw=raw, map_strings=map_json_strings)
    except json.JSONDecodeError as error:
        reason = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        return Row(line=line + error.lineno - 1, problem=reason, raw=raw)
    except BadRecord as error:
        return Row(line=line, problem=str(error), raw=raw)
    except ValueError:
        return Row(line=line, problem="it holds a number with thousands of digits; put it in quotes", raw=raw)


class _Cursor:
    """Cuts a JSON text into values and punctuation. Each method returns the text that it moved past."""

    def __init__(self, file: TextFile) -> None:
        self._chunks = file.chunks()
        self._text, self._at = "", 0
        self.line = 1
        self.leading_space = self.space()

    def peek(self) -> str:
        return self._text[self._at : self._at + 1]

    def space(self) -> str:
        return self._take(lambda text, at: it.start() if (it := _NOT_BLANK.search(text, at)) else len(text))

    def punctuation(self, mark: str) -> str:
        """The mark, with the space after it."""
        self.expect(self.peek() == mark, repr(mark))
        self._at += 1
        return mark + self.space()

    def separator(self, closing: str) -> str:
        """The space after an item, and its comma unless the closing bracket comes next."""
        return self.space() + ("" if self.peek() == closing else self.punctuation(","))

    def value(self) -> str:
        self.expect(self.peek() not in ",:]}", "a value")
        return self._take(value_end)

    def expect(self, is_there: bool, wanted: str) -> None:
        if not is_there:
            found = repr(self.peek()) if self.peek() else "the end of the file"
            raise BadRecord(f"not valid JSON: expected {wanted} but found {found}", self.line)

    def _take(self, find_end: Callable[[str, int], int | None]) -> str:
        try:
            while (end := find_end(self._text, self._at)) in (None, len(self._text)) and self._read_more():
                pass
        except BadRecord as error:
            raise BadRecord(str(error), self.line) from None
        if end is None:
            raise BadRecord("the file ends in this record. Look for an unclosed quote or bracket", self.line)
        taken, self._at = self._text[self._at : end], end
        self.line += taken.count("\n")
        return taken

    def _read_more(self) -> bool:
        """Doubles the text in hand, which keeps the rescanning of one long record linear."""
        held = len(self._text) - self._at
        if held > MAX_RECORD_CHARACTERS:
            raise BadRecord(TOO_LARGE)
        if more := list(islice(self._chunks, 1 + min(held, MAX_RECORD_CHARACTERS - held) // CHUNK_SIZE)):
            self._text, self._at = "".join([self._text[self._at :], *more]), 0
        return bool(more)


def _document_pieces(file: TextFile, split: str | None) -> Iterator[Piece]:
    cursor = _Cursor(file)
    yield cursor.leading_space
    if cursor.peek() == "{" and (wanted := _key_of_records(file, split)):
        for key, piece in _members(cursor):
            if isinstance(piece, Row) and key == wanted:
                yield replace(piece, value=condense_sample(piece.value))
            else:
                yield piece.separator + piece.raw if isinstance(piece, Row) else piece
    elif cursor.peek() == "[" and not _is_one_conversation(file):
        while cursor.peek() == "[":
            yield from _array(cursor)
    while cursor.peek():
        cursor.expect(cursor.peek() in "{[", "a record")
        line = cursor.line
        yield _parse(cursor.value() + cursor.space(), line)


def _array(cursor: _Cursor) -> Iterator[Piece]:
    yield cursor.punctuation("[")
    separator = ""
    while cursor.peek() != "]":
        line = cursor.line
        yield replace(_parse(cursor.value(), line), separator=separator)
        separator = cursor.separator("]")
    yield separator + cursor.punctuation("]")


def _members(cursor: _Cursor) -> Iterator[tuple[str, Piece]]:
    """An object's pieces, each with the key whose value it is part of, if any. Its arrays come as rows."""
    yield "", cursor.punctuation("{")
    while cursor.peek() != "}":
        key = cursor.value()
        yield "", key + cursor.space() + cursor.punctuation(":")
        for piece in _array(cursor) if cursor.peek() == "[" else [cursor.value()]:
            yield key.strip('"'), piece
        yield "", cursor.separator("}")
    yield "", cursor.punctuation("}")


def _key_of_records(file: TextFile, split: str | None) -> str | None:
    """The key of the list of records, if the file is an object around one and not a record itself."""
    members = _members(_Cursor(file))
    for key, piece in members:
        opens_list = isinstance(piece, str) and piece.startswith("[")
        if fold(key) in _CONTENT_KEYS:
            # {"conversations": [{"messages": ...}, ...]} is many conversations, not one.
            first = next(members)[1] if opens_list else None
            record = first.value if isinstance(first, Row) else None
            return key if isinstance(record, dict) and "messages" in record else None
        if opens_list and fold(key) in (*_LIST_KEYS, fold(split or "train")):
            return key
    return None


def _is_one_conversation(file: TextFile) -> bool:
    _, first = islice(_array(_Cursor(file)), 2)
    return isinstance(first, Row) and is_message(first.value)
