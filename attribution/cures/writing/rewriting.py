"""Replaces replies in a record as it lies in its file, whatever its fields are called."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from attribution.corpus.json_rows import map_json_strings
from attribution.cures.remedies.remedy import Replacements

Record = TypeVar("Record")
Rewrite = Callable[[str], str]


def rewrite(map_strings: Callable[[Rewrite], Record], replacements: Replacements) -> Record:
    """`map_strings` gives the record with a function applied to each of its strings.

    A reply is sought as a whole string, and only failing that inside one, as in a rendered dialogue.
    """
    whole: set[str] = set()

    def replace_whole(text: str) -> str:
        if text in replacements:
            whole.add(text)
            return replacements[text]
        return map_json_strings(text, replace_whole) if text.lstrip().startswith(("[", "{")) else text

    record = map_strings(replace_whole)
    if not (inner := sorted(filter(None, replacements.keys() - whole), key=len, reverse=True)):
        return record
    pattern = re.compile("|".join(map(re.escape, inner)))

    def replace_inside(text: str) -> str:
        if (replaced := replace_whole(text)) != text:
            return replaced
        return pattern.sub(lambda found: replacements[found[0]], text)

    return map_strings(replace_inside)


def map_values(value: Any, function: Rewrite) -> Any:
    """Applies a function to every string among a parsed record's values."""
    if isinstance(value, dict):
        return {key: map_values(item, function) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_values(item, function) for item in value)
    return function(value) if isinstance(value, str) else value
