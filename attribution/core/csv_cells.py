"""CSV in which text stays text when a spreadsheet opens it."""

import re
from collections.abc import Iterable

# Text that already starts with apostrophes gets one more, so that the mark can be taken off again.
FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r\n])")
# Where the decimal mark is a comma, spreadsheets split at semicolons.
NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def mark_as_text(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if FORMULA.match(text) else text


def unmark(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def csv_line(cells: Iterable[str]) -> str:
    """The `csv` module quotes neither a semicolon nor, when lines end in a line feed, a carriage return."""
    quoted = ('"' + cell.replace('"', '""') + '"' if NEEDS_QUOTES.search(cell) else cell for cell in cells)
    return ",".join(quoted) or '""'  # Readers skip an empty line.
