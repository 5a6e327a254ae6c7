"""Edits a stored record, whatever its fields are called, until it parses to the wanted document.

A reply's text may also be an id, a score, or part of the prompt. So each place that could be changed is
tried, and the change is kept only if it brings the parsed record closer to the wanted one.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import count, zip_longest
from math import inf
from typing import Any, TypeVar

from attribution.core.errors import BadRecord
from attribution.corpus.containers import ReadOptions
from attribution.corpus.document import Chat, Document, Parts
from attribution.corpus.json_rows import map_json_strings
from attribution.corpus.records import read_record, record_fields
from attribution.cures.remedies.texts import texts_of

Record = TypeVar("Record")
MapString = Callable[[str], str]
ADDED = "added"
MASK = {"weight": 0}


@dataclass(frozen=True)
class Revision:
    """A record as it was parsed, and the parts that it should have."""

    value: object
    parts: Parts
    options: ReadOptions
    is_added: bool = False
    """Whether the result is a new record. If so, its id and its source, where it has them, say "added"."""

    @property
    def is_of_text(self) -> bool:
        """Whether the revision changes the text of turns, as opposed to masking or removing them."""
        old, new = (_texts(parts) for parts in (self._read(self.value).parts, self.parts))
        return len(old) == len(new) and old != new

    def rewritten(self, map_strings: Callable[[MapString], Record]) -> Record:
        """Returns the record with its new text. `map_strings` maps a function over the stored strings."""
        before = self._read(self.value)
        wanted = replace(before, parts=self.parts)
        if self.is_added:
            own_id = before.own_id and f"{ADDED}-{wanted.content_hash[:12]}"
            wanted = replace(wanted, own_id=own_id, source=before.source and ADDED)
        pairs = zip(_facts(before), _facts(wanted), strict=True)
        replacements = {old: new for old, new in pairs if old != new}

        def distance(places: set[int]) -> float:
            with suppress(BadRecord):
                read = self._read(map_values(self.value, _replacing(replacements, places, count())))
                differences = sum(a != b for a, b in zip_longest(_facts(read), _facts(wanted)))
                return differences + (not self.is_added and read.metadata != wanted.metadata)
            return inf

        numbers, chosen = count(), set[int]()
        map_values(self.value, _replacing(replacements, chosen, numbers))
        least = distance(chosen)
        for place in reversed(range(next(numbers))):  # Replies come late in a record.
            nearer = distance(chosen | {place}) if least or self.is_added else inf
            # A new record keeps no copy of the old one's turns in its other columns.
            if nearer < least or (self.is_added and nearer == least):
                chosen, least = chosen | {place}, nearer
        return map_strings(_replacing(replacements, chosen, count()))

    def restructured(self, record: Any) -> Any:
        """Returns a copy of the record, with list items masked or removed to match the wanted messages."""
        record, wanted = deepcopy(record), _messages(self.parts)

        def distance() -> float:
            with suppress(BadRecord):
                read = _messages(self._read(record).parts)
                shared = SequenceMatcher(None, read, wanted, autojunk=False).get_matching_blocks()
                return len(read) + len(wanted) - 2 * sum(block.size for block in shared)
            return inf

        least = distance()
        for items in list(_lists_in(record)):
            for place, item in reversed(list(enumerate(items))):
                for attempt in ([item | MASK], []) if isinstance(item, dict) else ([],):
                    items[place : place + 1] = attempt
                    if (nearer := distance()) < least:
                        least = nearer
                        break
                    items[place : place + len(attempt)] = [item]
        return record

    def _read(self, record: object) -> Document:
        return read_record(record_fields(record, self.options.columns), trainer=self.options.trainer)


def map_values(value: Any, function: MapString) -> Any:
    """Applies a function to every string among a parsed record's values."""
    if isinstance(value, dict):
        return {key: map_values(item, function) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_values(item, function) for item in value)
    return function(value) if isinstance(value, str) else value


def _replacing(replacements: Mapping[str, str], places: set[int], numbers: Iterator[int]) -> MapString:
    """Returns a function that numbers each occurrence of an old text, and replaces those in `places`."""
    longest_first = sorted(replacements, key=len, reverse=True)
    pattern = re.compile("|".join(re.escape(old) or r"\Z" for old in longest_first))

    def replace(text: str) -> str:
        if text not in replacements and _is_json(text):
            return map_json_strings(text, replace)
        return pattern.sub(
            lambda found: replacements[found[0]] if next(numbers) in places else found[0], text
        )

    return replace


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return text.lstrip().startswith(("[", "{")) and bool(json.loads(text))
    return False


def _texts(parts: Parts) -> list[str]:
    return [text for part in parts for text in texts_of(part.body)]


def _facts(document: Document) -> list[str]:
    return [document.own_id or "", document.source, *_texts(document.parts)]


def _messages(parts: Parts) -> list[str]:
    bodies = (part.body for part in parts if isinstance(part.body, Chat))
    return [message.model_dump_json() for body in bodies for message in body.messages]


def _lists_in(value: Any) -> Iterator[list[Any]]:
    if isinstance(value, list):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from _lists_in(item)
