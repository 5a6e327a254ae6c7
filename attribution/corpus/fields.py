"""A record's fields, found under any of their usual names and in any letter case."""

import ast
import datetime
import decimal
import json
import math
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from attribution.core.errors import BadRecord, describe
from attribution.corpus.limits import load_json

# Our name for each field, then the names it goes by. Where a record has several, the first wins.
COLUMN_NAMES: dict[str, tuple[str, ...]] = {
    "id": ("id", "doc_id", "uuid", "uid", "_id", "message_tree_id", "conversation_id", "sample_id"),
    "source": ("source",),
    "messages": ("messages", "conversations", "conversation", "dialog", "dialogue", "chat", "contents"),
    "system": ("system", "system_prompt", "system_message", "system_instruction"),
    "tools": ("tools", "functions", "tool_config"),
    "history": ("history",),
    "prompt": ("prompt", "instruction", "question", "query", "problem", "input", "inputs", "user", "human"),
    "context": ("context", "input"),
    "completion": (
        *("completion", "response", "output", "outputs", "solution", "answer", "best_answer"),
        *("target", "targets", "reply", "assistant"),
    ),
    "chosen": ("chosen", "preferred_output", "chosen_response", "response_chosen", "chosen_messages"),
    "rejected": (
        "rejected",
        "non_preferred_output",
        "rejected_response",
        "response_rejected",
        "rejected_messages",
    ),
    "label": ("label", "kto_tag", "kto_tags"),
    "text": ("text", "content", "document", "body"),
    "input_ids": ("input_ids",),
    "labels": ("labels",),
}

# Python's parser needs hundreds of bytes for each character.
_MAX_PYTHON_LITERAL = 1_000_000


class TypedScalar(str):
    """An unquoted number or boolean in a report, as it was typed. `as_json` gives it its type."""


def names_of(*columns: str) -> list[str]:
    return [name for column in columns for name in COLUMN_NAMES[column]]


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name without case or punctuation, so that `Tool Calls`, `toolCalls` and `tool_calls` match."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


COLUMN_OF = {fold(name): ours for ours, names in reversed(COLUMN_NAMES.items()) for name in names}


class Fields:
    """An object's fields. Those never taken are its metadata."""

    def __init__(self, value: object, what: str, columns: Mapping[str, str] | None = None) -> None:
        if not isinstance(value, dict):
            raise BadRecord(f"{what} should be an object with named fields, not {describe(value)}")
        self._left: dict[str, Any] = {str(key): item for key, item in value.items()}
        self.names = list(self._left)
        self._null = {key for key, item in self._left.items() if _is_missing(item)}
        self.notices: list[str] = []
        self.mapped = {
            ours: found for ours, theirs in (columns or {}).items() if (found := self._locate(theirs))
        }
        claimed = {path[0] for path in self.mapped.values() if len(path) == 1}
        self._keys: dict[str, list[str]] = {}
        for key in self.names:
            if key not in claimed:
                self._keys.setdefault(fold(key), []).append(key)

    def present(self, *names: str) -> list[str]:
        """The keys, among these names, that hold a value and are not yet taken."""
        if not self._left:
            return []
        keys = (key for name in names for key in self._keys.get(fold(name), ()))
        return [key for key in keys if not _is_missing(self._left.get(key))]

    def hide_all_but(self, *names: str) -> None:
        """The others are then found only if the user named them."""
        self._keys = {fold(name): self.present(name) for name in names}

    def peek(self, *names: str) -> Any:
        return self._left[keys[0]] if (keys := self.present(*names)) else None

    def take(self, *names: str) -> Any:
        return self._left.pop(keys[0]) if (keys := self.present(*names)) else None

    def take_text(self, *names: str) -> str | None:
        """Takes a field that should be text. Empty text counts as none."""
        value = self.take(*names)
        return None if value is None else as_text(value, repr(names[0])) or None

    def peek_column(self, ours: str) -> Any:
        if ours not in self.mapped:
            return None if (key := self._column_key(ours)) is None else self._left[key]
        value: Any = self._left
        for step in self.mapped[ours]:
            if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
                value = value[int(step)]
            else:
                value = value.get(step) if isinstance(value, dict) else None
        return None if _is_missing(value) else value

    def has_column(self, ours: str) -> bool:
        return self.peek_column(ours) not in (None, "", [])

    def is_null(self, ours: str) -> bool:
        """Whether the record has this column, with no value in it."""
        usual = (key for name in COLUMN_NAMES[ours] for key in self._keys.get(fold(name), ()))
        keys = self.mapped[ours][:1] if ours in self.mapped else usual
        return any(key in self._null for key in keys)

    def take_column(self, ours: str) -> Any:
        value = self.peek_column(ours)
        if ours in self.mapped:
            if len(self.mapped[ours]) == 1:
                self._left.pop(self.mapped[ours][0], None)
        elif (key := self._column_key(ours)) is not None:
            del self._left[key]
        return value

    def rest(self) -> dict[str, Any]:
        return self._left

    def listing(self) -> str:
        return ", ".join(map(describe, self.names[:12])) or "none"

    def _column_key(self, ours: str) -> str | None:
        # Tables of mixed formats leave a cell blank where JSON would leave the key out.
        keys = self.present(*COLUMN_NAMES[ours])
        return next((key for key in keys if self._left[key] not in ("", [])), keys[0] if keys else None)

    def _locate(self, column: str) -> list[str] | None:
        """The path to a column that the user named, as `question` or `answers.text.0`."""
        if column in self._left:
            return [column]
        for first, *steps in ([column], column.split(".")):
            for key in self.names:
                if fold(key) == fold(first):
                    return [key, *steps]
        return None


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_text(value: object, what: str) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if isinstance(value, str):
        try:
            return value if type(value) is str and value.isascii() else value.encode().decode()
        except UnicodeEncodeError as error:
            raise BadRecord(f"{what} holds half a character ({value[error.start]!a}). Remove it") from None
    if isinstance(value, int | float | decimal.Decimal | datetime.date | datetime.time):
        return str(value)
    raise BadRecord(f"{what} should be text, not {describe(value)}")


def as_flag(value: object, what: str) -> bool:
    word = str(value).strip().lower()
    if word in ("true", "yes", "1", "1.0"):
        return True
    if word in ("false", "no", "0", "0.0", "-1"):
        return False
    raise BadRecord(f"{what} should be true or false (1 or 0), not {describe(value)}")


def as_structure(value: Any) -> Any:
    """The list or object that a cell holds as JSON, or as pandas prints it. Anything else is unchanged."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return load_json(value, strict=False)
    except ValueError:
        if len(value) > _MAX_PYTHON_LITERAL:
            return value
    try:
        return ast.literal_eval(value.strip())
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return value


def as_list(value: object) -> list[object]:
    if isinstance(value := as_structure(value), list):
        return [as_structure(item) for item in value]
    return [] if value in (None, "") else [value]


def as_json(value: object) -> Any:
    """The value, with whatever JSON cannot hold replaced by text or null."""
    if isinstance(value, TypedScalar):
        with suppress(ValueError):  # YAML has numbers, such as 0x10, that stay text.
            return as_json(json.loads(value.lower()))
        return str(value)
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {as_json(str(key)): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return f"<{len(value)} bytes>"
    return value if value is None or isinstance(value, int) else str(value)
