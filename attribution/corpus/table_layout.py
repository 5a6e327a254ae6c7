"""Finds a table's delimiter and header, whatever a spreadsheet put above them."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from attribution.corpus.fields import COLUMN_NAMES, fold

_DELIMITERS = ",;\t|"
_ROWS_SEARCHED = 20
_KNOWN = {fold(name): ours for ours, names in reversed(COLUMN_NAMES.items()) for name in names}
_SUFFICIENT = ({"messages"}, {"text"}, {"input_ids"}, {"rejected"}, {"prompt", "completion"})
_LIKE_A_NAME = re.compile(r"[^\W\d][\w.\-/]{0,30}(?: [\w.\-/]{1,20}){0,2}")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    lines_above: int = 0
    """Before the header, or before the first row where there is none."""
    has_header: bool = True
    spaced: bool = False
    """A space follows every delimiter."""


@dataclass(frozen=True)
class _Candidate:
    delimiter: str
    lines_above: int
    cells: list[str]

    def as_header(self) -> Layout:
        spaced = len(self.cells) > 1 and all(cell.startswith(" ") for cell in self.cells[1:])
        names = [cell.strip().strip('"') for cell in self.cells]
        return Layout(self.delimiter, names, self.lines_above, spaced=spaced)


def find_layout(head: str, usual_delimiter: str, columns: dict[str, str]) -> Layout:
    declared = re.match(r'"?sep=([^\r\n])"?[\r\n]', head, re.IGNORECASE)  # Excel's own hint
    delimiters = declared[1] if declared else usual_delimiter + _DELIMITERS.replace(usual_delimiter, "")
    tables = [_first_rows(head, delimiter)[bool(declared) :] for delimiter in delimiters]
    if not tables[0]:
        return Layout(usual_delimiter, [], lines_above=bool(declared), has_header=False)

    by_position = bool(columns) and all(column.isdecimal() for column in columns.values())
    if not by_position:
        best = max((row for rows in tables for row in rows), key=lambda row: _known_names(row, columns))
        if _known_names(best, columns):
            return best.as_header()

    rows = max(tables, key=_regularity)
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    first = next((row for row in rows if sum(map(bool, row.cells)) >= min(2, width)), rows[0])
    numbered = [str(number) for number in range(width)]  # what pandas writes for unnamed columns
    if first.cells == numbered or (not by_position and _looks_like_header(first)):
        return first.as_header()
    filled = max(
        position
        for row in rows
        for position, cell in enumerate(row.cells[:width], 1)
        if cell or position == 1
    )
    names = {1: ["text"], 2: ["prompt", "completion"]}.get(filled) if not columns else None
    names = names or [str(position) for position in range(1, width + 1)]
    return Layout(rows[0].delimiter, names, rows[0].lines_above, has_header=False)


def _first_rows(head: str, delimiter: str) -> list[_Candidate]:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
    rows, lines_above = [], 0
    for cells in islice(reader, 5 * _ROWS_SEARCHED):
        if any(map(str.strip, cells)):
            rows.append(_Candidate(delimiter, lines_above, cells))
        lines_above = reader.line_num
    return rows[:_ROWS_SEARCHED]


def _known_names(row: _Candidate, columns: dict[str, str]) -> int:
    """How many cells are names we know, provided that they are enough to read a record by."""
    known = _KNOWN | {fold(theirs): ours for ours, theirs in columns.items()}
    found = {known[name] for cell in row.cells if len(cell) < 200 and (name := fold(cell)) in known}
    return len(found) if any(names <= found for names in _SUFFICIENT) else 0


def _regularity(rows: list[_Candidate]) -> float:
    """The share of rows that have the commonest width, if most do. Stray commas in text do not."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    share = max(widths.values(), default=0) / max(len(rows), 1)
    return share if share > 0.5 else 0


def _looks_like_header(row: _Candidate) -> bool:
    cells = [cell.strip() for cell in row.cells if cell.strip()]
    return all(_LIKE_A_NAME.fullmatch(cell) and not cell.endswith(".") for cell in cells)
