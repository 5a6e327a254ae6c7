"""JSON Lines, JSON arrays, and arrays inside a wrapping object, one record in memory at a time."""

import json
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from attribution.core.errors import InputError
from attribution.corpus.compression import format_suffix
from attribution.corpus.fields import COLUMN_NAMES, fold
from attribution.corpus.inspect_logs import condense_sample
from attribution.corpus.limits import (
    JSON_STRING,
    MAX_RECORD_CHARACTERS,
    TOO_LARGE,
    BadRecord,
    check_json,
    container_end,
)
from attribution.corpus.messages import is_message
from attribution.corpus.rows import Overflow, Piece, Row, place, refusal
from attribution.corpus.text_file import BLANK, TextFile

_LIST_KEYS = ("data", "samples", "records", "rows", "examples", "items", "instances", "dataset")
_CONTENT_KEYS = {
    fold(name) for ours in ("messages", "prompt", "text", "chosen") for name in COLUMN_NAMES[ours]
}
_DECODER = json.JSONDecoder(strict=False)  # a raw tab inside a string has only one meaning
_SPACE = re.compile(f"[{BLANK}]*")
_SCALAR = re.compile(rf'{JSON_STRING}|[^\s,:\[\]{{}}"]++(?=.)', re.DOTALL)


def json_pieces(file: TextFile, split: str | None) -> Iterator[Piece]:
    return _line_pieces(file) if _is_json_lines(file) else _document_pieces(file, split)


def starts_with_object_line(text: str) -> bool:
    first, *_ = re.split("[\r\n]", text.lstrip(BLANK), maxsplit=1)
    return isinstance(_parse(first, 1).value, dict)


def _is_json_lines(file: TextFile) -> bool:
    head = file.head().strip(BLANK)
    first, *rest = re.split("[\r\n]", head, maxsplit=1)
    if format_suffix(file.path) not in (".jsonl", ".ndjson", ".jsonlines"):
        return bool(rest) and starts_with_object_line(head)
    if first.startswith("["):
        row = _parse(first, 1).value
        return isinstance(row, list) and bool(row) and is_message(row[0])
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
    text = raw.strip(BLANK)
    try:
        check_json(text)
        return Row(_DECODER.decode(text), line, raw=raw)
    except json.JSONDecodeError as error:
        reason = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        return Row(line=line + error.lineno - 1, problem=reason, raw=raw)
    except BadRecord as error:
        return Row(line=line, problem=str(error), raw=raw)
    except ValueError:
        return Row(line=line, problem="it holds a number with thousands of digits; put it in quotes", raw=raw)


class _Cursor:
    """Cuts a JSON text into values and punctuation without parsing either."""

    def __init__(self, file: TextFile) -> None:
        self._name = file.name
        self._chunks = file.chunks()
        self._text = ""
        self._at = 0
        self.line = 1

    def peek(self) -> str:
        if self._at == len(self._text):
            self._read_more()
        return self._text[self._at : self._at + 1]

    def space(self) -> str:
        while (space := _SPACE.match(self._text, self._at)) and space.end() == len(self._text):
            if not self._read_more():
                return self._advance(len(self._text))
        return self._advance(space.end() if space else self._at)

    def punctuation(self, mark: str) -> str:
        """The mark, with the space after it."""
        if self.peek() != mark:
            raise self._unexpected(repr(mark))
        return self._advance(self._at + 1) + self.space()

    def value(self) -> str:
        while (end := self._value_end()) is None:
            if not self._read_more():
                raise self.error("the file ends inside this record. Look for an unclosed quote or bracket")
        return self._advance(end)

    def error(self, reason: object) -> InputError:
        return refusal(place(self._name, self.line), reason)

    def _unexpected(self, wanted: str) -> InputError:
        found = repr(self.peek()) if self.peek() else "the end of the file"
        return self.error(f"not valid JSON: expected {wanted} but found {found}")

    def _value_end(self) -> int | None:
        first = self.peek()
        if first in ",:]}":
            raise self._unexpected("a value")
        if first not in "[{":
            scalar = _SCALAR.match(self._text, self._at)
            return scalar.end() if scalar else None
        try:
            return container_end(self._text, self._at)
        except BadRecord as error:
            raise self.error(error) from None

    def _advance(self, end: int) -> str:
        taken, self._at = self._text[self._at : end], end
        self.line += taken.count("\n")
        return taken

    def _read_more(self) -> bool:
        held = self._text[self._at :]
        if len(held) > MAX_RECORD_CHARACTERS:
            raise self.error(TOO_LARGE)
        # Growing by a factor keeps the rescanning of one long record linear.
        wanted = min(3 * len(held), MAX_RECORD_CHARACTERS - len(held))
        more, length = [], 0
        while length <= wanted and (chunk := next(self._chunks, None)) is not None:
            more.append(chunk)
            length += len(chunk)
        self._text, self._at = "".join([held, *more]), 0
        return length > 0


def _document_pieces(file: TextFile, split: str | None) -> Iterator[Piece]:
    cursor = _Cursor(file)
    yield cursor.space()
    if cursor.peek() == "{" and (key := _wrapped_list(file, split)):
        yield from _wrapper(cursor, key)
    elif cursor.peek() == "[" and not _is_one_conversation(file):
        while cursor.peek() == "[":
            yield from _array(cursor)
    while cursor.peek():
        if cursor.peek() not in "{[":
            raise cursor.error(f"not valid JSON: expected a record but found {cursor.peek()!r}")
        line = cursor.line
        yield _parse(cursor.value() + cursor.space(), line)


def _array(cursor: _Cursor) -> Iterator[Piece]:
    yield cursor.punctuation("[")
    separator = ""
    while cursor.peek() != "]":
        line = cursor.line
        yield replace(_parse(cursor.value(), line), separator=separator)
        separator = cursor.space()
        if cursor.peek() != "]":
            separator += cursor.punctuation(",")
    yield separator + cursor.punctuation("]")


def _wrapper(cursor: _Cursor, wanted: str) -> Iterator[Piece]:
    for key, text in _members(cursor):
        yield text
        if key is None:
            continue
        if cursor.peek() != "[":
            yield cursor.value()
            continue
        for piece in _array(cursor):
            if not isinstance(piece, Row):
                yield piece
            elif key != wanted:
                yield piece.separator + piece.raw
            else:
                yield replace(piece, value=condense_sample(piece.value))


def _members(cursor: _Cursor) -> Iterator[tuple[str | None, str]]:
    """Each key with the text up to its value, which the caller must then consume. Last, the closing text."""
    text = cursor.punctuation("{")
    while cursor.peek() != "}":
        key = cursor.value()
        yield key.strip('"'), text + key + cursor.space() + cursor.punctuation(":")
        text = cursor.space()
        if cursor.peek() != "}":
            text += cursor.punctuation(",")
    yield None, text + cursor.punctuation("}")


def _wrapped_list(file: TextFile, split: str | None) -> str | None:
    """The key of the list of records, if the file is an object around one rather than a record itself."""
    cursor = _Cursor(file)
    cursor.space()
    for key, _ in _members(cursor):
        if key is None:
            break
        if fold(key) in _CONTENT_KEYS:
            # {"conversations": [{"messages": ...}, ...]} is many conversations, not one.
            first = _first_item(cursor)
            return key if isinstance(first, dict) and "messages" in first else None
        if cursor.peek() != "[":
            cursor.value()
        elif fold(key) in (*_LIST_KEYS, fold(split or "train")):
            return key
        else:
            deque(_array(cursor), maxlen=0)
    return None


def _is_one_conversation(file: TextFile) -> bool:
    cursor = _Cursor(file)
    cursor.space()
    return is_message(_first_item(cursor))


def _first_item(cursor: _Cursor) -> object:
    pieces = _array(cursor) if cursor.peek() == "[" else ()
    return next((piece.value for piece in pieces if isinstance(piece, Row)), None)
