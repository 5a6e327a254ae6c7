"""Replaces replies in a record as it lies in its file, whatever its fields are called.

A reply's text may also be an id, a score, or part of the prompt. So each place that has it is tried, and
changed only if the record then reads more nearly as it should.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count, zip_longest
from math import inf
from typing import Any, TypeVar

from attribution.core.errors import BadRecord
from attribution.corpus.containers import ReadOptions
from attribution.corpus.document import Document
from attribution.corpus.json_rows import map_json_strings
from attribution.corpus.records import read_record, record_fields
from attribution.cures.remedies.remedy import Replacements, revised

Record = TypeVar("Record")
Rewrite = Callable[[str], str]


def rewrite(
    value: object, map_strings: Callable[[Rewrite], Record], replacements: Replacements, options: ReadOptions
) -> Record:
    """The record with its replies replaced.

    Args:
        value: The record as it was parsed.
        map_strings: Gives the record as it is stored, with a function applied to each string in turn.
    """

    def read(record: object) -> Document:
        return read_record(record_fields(record, options.columns), trainer=options.trainer)

    def distance(places: set[int]) -> float:
        with suppress(BadRecord):
            return _differences(read(map_values(value, _replacing(replacements, places, count()))), wanted)
        return inf

    wanted, numbers, chosen = revised(read(value), replacements), count(), set[int]()
    map_values(value, _replacing(replacements, chosen, numbers))
    least = distance(chosen)
    for place in reversed(range(next(numbers))):  # Replies come late in a record.
        if least and (nearer := distance(chosen | {place})) < least:
            chosen, least = chosen | {place}, nearer
    return map_strings(_replacing(replacements, chosen, count()))


def map_values(value: Any, function: Rewrite) -> Any:
    """Applies a function to every string among a parsed record's values."""
    if isinstance(value, dict):
        return {key: map_values(item, function) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_values(item, function) for item in value)
    return function(value) if isinstance(value, str) else value


def _replacing(replacements: Replacements, places: set[int], numbers: Iterator[int]) -> Rewrite:
    """Numbers each place that holds an old reply, and replaces it at these."""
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


def _differences(one: Document, other: Document) -> int:
    def facts(document: Document) -> list[object]:
        turns = (turn for part in document.parts for turn in part.body.turns)
        return [document.own_id, document.source, document.metadata, *turns]

    return sum(first != second for first, second in zip_longest(facts(one), facts(other)))
