"""Limits on one record or report. They stop a damaged file from using up the machine."""

import re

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
TOO_DEEP = f"lists and objects are nested beyond the limit of {MAX_NESTING} levels"

JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'
_NEXT_BRACKET = re.compile(rf'(?:[^"\[\]{{}}]++|{JSON_STRING})*+([\[\]{{}}])', re.DOTALL)


class BadRecord(ValueError):
    """What is wrong with one record. Whoever knows its file and line adds them."""


def container_end(text: str, start: int) -> int | None:
    """Where the JSON list or object at `start` closes, if it does. Builds nothing, so limits come cheap."""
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


def check_json(text: str) -> None:
    if text.count("[") + text.count("{") > MAX_NESTING:
        container_end(text, 0)
