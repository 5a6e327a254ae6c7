"""Limits on one record or report. They stop a damaged file from using up the machine."""

import json
import re
from typing import Any

from attribution.core.errors import BadRecord

MAX_RECORD_CHARACTERS = 32_000_000
MAX_RECORD_LINES = 500_000
"""In a table's row or a text file's record."""
MAX_NESTING = 100
MAX_CONTAINERS = 500_000
"""Lists and objects in one record."""
MAX_REPORT_CHARACTERS = 8_000_000
"""A report's text, with its YAML aliases written out."""
MAX_REPORT_VALUES = 200_000
"""Keys and values in a report, with its YAML aliases written out."""
MAX_REPORT_TRANSCRIPTS = 1_000
"""In a file of raw transcripts. More is a corpus named by mistake."""

TOO_LARGE = (
    f"the record is over the limit of {MAX_RECORD_CHARACTERS:,} characters or {MAX_RECORD_LINES:,} lines; "
    "split it, or look for an unclosed quote or bracket"
)
REPORT_TOO_LARGE = (
    f"it is over the limit of {MAX_REPORT_VALUES:,} values or {MAX_REPORT_CHARACTERS:,} characters, with any "
    "aliases written out. Keep fewer examples"
)
TOO_DEEP = f"lists and objects are nested beyond the limit of {MAX_NESTING} levels"

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_SCALAR = re.compile(rf'{_STRING}|[^\s,:\[\]{{}}"]++', re.DOTALL)
_NEXT_BRACKET = re.compile(rf'(?:[^"\[\]{{}}]++|{_STRING})*+([\[\]{{}}])', re.DOTALL)


def value_end(text: str, start: int) -> int | None:
    """Where the JSON value at `start` ends, if it does. Checks the limits, and parses nothing."""
    if scalar := _SCALAR.match(text, start):
        return scalar.end()
    depth = containers = 0
    while bracket := _NEXT_BRACKET.match(text, start):
        start = bracket.end()
        if bracket[1] in "]}":
            depth -= 1
            if depth <= 0:
                return start
            continue
        depth += 1
        containers += 1
        if depth > MAX_NESTING:
            raise BadRecord(TOO_DEEP)
        if containers > MAX_CONTAINERS:
            raise BadRecord(f"the record is over the limit of {MAX_CONTAINERS:,} lists and objects; split it")
    return None


def load_json(text: str, **options: Any) -> Any:
    """`json.loads`, after checking the limits: 30 MB of empty lists would take it 780 MB."""
    if text.count("[") + text.count("{") > MAX_NESTING:
        value_end(text.lstrip(), 0)
    return json.loads(text, **options)
