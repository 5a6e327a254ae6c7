"""CSV and TSV, as programs write them and as spreadsheets save them.

`csv` parses the rows. Its `Sniffer` found no delimiter in 54 of 100 tables of prompts and replies, so the
delimiter and the header are found here, by the field names that they give. Of 43 ways to save one table,
DuckDB and `datasets` each refused or misread 7, among them title rows and a space after each comma.
"""

import csv
import io
import logging
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice, zip_longest

from attribution.core.errors import BadRecord
from attribution.corpus.fields import COLUMN_OF, fold
from attribution.corpus.files import BLANK, BOM, Piece, Row, TextFile
from attribution.corpus.limits import MAX_RECORD_CHARACTERS, MAX_RECORD_LINES, TOO_LARGE

logger = logging.getLogger(__name__)

_DELIMITERS = ",;\t|"
_ROWS_SEARCHED = 20
_SUFFICIENT = ({"messages"}, {"text"}, {"input_ids"}, {"rejected"}, {"prompt", "completion"})
_LIKE_A_NAME = re.compile(r"[^\W\d][\w.\-/]{0,30}(?: [\w.\-/]{1,20}){0,2}(?<!\.)")


@dataclass(frozen=True)
class _Header:
    """A row taken as a table's header."""

    delimiter: str
    lines_above: int
    cells: list[str]
    is_in_file: bool = True

    @cached_property
    def names(self) -> list[str]:
        return [cell.strip().strip('"') for cell in self.cells]

    @cached_property
    def is_spaced(self) -> bool:
        """Whether a space follows every delimiter."""
        return len(self.cells) > 1 and all(cell.startswith(" ") for cell in self.cells[1:])


class _Lines:
    """A table's lines. Those of the row in hand are kept, so that it can be parsed again and then copied."""

    def __init__(self, file: TextFile) -> None:
        self._source = file.lines()
        self._unread: deque[str] = deque()
        self.taken: list[str] = []
        self.number = 1

    def __iter__(self) -> Iterator[str]:
        """Starts again from the first line of the row in hand."""
        self._unread.extendleft(reversed(self.taken))
        self.taken, length = [], 0
        while line := self._unread.popleft() if self._unread else next(self._source, ""):
            self.taken.append(line)
            length += len(line)
            if length > MAX_RECORD_CHARACTERS or len(self.taken) > MAX_RECORD_LINES:
                raise BadRecord(TOO_LARGE, self.number)
            yield line.lstrip(BOM) if len(self.taken) == 1 else line

    def end_row(self) -> str:
        self.number += len(self.taken)
        text, self.taken = "".join(self.taken), []
        return text


def table_pieces(file: TextFile, usual_delimiter: str, columns: dict[str, str]) -> Iterator[Piece]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_CHARACTERS))
    header, lines = _find_header(file.head(), usual_delimiter, columns), _Lines(file)
    above = "".join(islice(lines, header.lines_above))
    yield lines.end_row()
    if re.sub(r"(?i)sep=.", "", above).strip(BLANK + header.delimiter + '"'):
        logger.warning("%s: the %d lines above the header are not read.", file.path, header.lines_above)

    header_cells = None
    if header.is_in_file:
        header_cells = next(csv.reader(lines, delimiter=header.delimiter, skipinitialspace=header.is_spaced))
        for name, count in Counter(filter(None, header.names)).items():
            if count > 1:
                reason = f"the header has {count} columns called {name!r}. Give each its own name"
                raise BadRecord(reason, lines.number)
        yield lines.end_row()
    elif header.names:
        logger.warning("%s has no header. Its columns are read as: %s.", file.path, ", ".join(header.names))

    while True:
        line = lines.number
        try:
            if (cells := _next_cells(lines, header)) is None:
                return
        except csv.Error as error:
            problem = f'its quotes do not pair up ({error}). Inside a quoted cell, write a quote as ""'
            yield Row(line=line, problem=problem, raw=lines.end_row())
            continue
        # Files that were joined repeat their header.
        is_record = cells != header_cells and any(cell.strip(BLANK) for cell in cells)
        yield _row(cells, header, line, lines.end_row()) if is_record else lines.end_row()


def _find_header(head: str, usual_delimiter: str, columns: dict[str, str]) -> _Header:
    """The row with the most known names, else a first row that looks like names, else a made-up header."""
    declared = re.match(r'"?sep=([^\r\n])"?[\r\n]', head, re.IGNORECASE)  # Excel's own hint
    delimiters = declared[1] if declared else usual_delimiter + _DELIMITERS.replace(usual_delimiter, "")
    tables = [_first_rows(head, delimiter)[bool(declared) : _ROWS_SEARCHED] for delimiter in delimiters]
    if not tables[0]:
        return _Header(usual_delimiter, bool(declared), [], is_in_file=False)

    by_position = bool(columns) and all(column.isdecimal() for column in columns.values())
    best = max((row for rows in tables for row in rows), key=lambda row: _known_names(row, columns))
    if not by_position and _known_names(best, columns):
        return best

    rows = max(tables, key=_regularity)
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    first = next((row for row in rows if sum(map(bool, row.cells)) >= min(2, width)), rows[0])
    is_numbered = first.cells == [str(number) for number in range(width)]  # as pandas names columns
    is_named = all(_LIKE_A_NAME.fullmatch(cell.strip()) for cell in first.cells if cell.strip())
    if is_numbered or (is_named and not by_position):
        return first
    filled = max((at for row in rows for at, cell in enumerate(row.cells[:width], 1) if cell), default=1)
    names = None if columns else {1: ["text"], 2: ["prompt", "completion"]}.get(filled)
    positions = [str(position) for position in range(1, width + 1)]
    return _Header(first.delimiter, rows[0].lines_above, names or positions, is_in_file=False)


def _first_rows(head: str, delimiter: str) -> list[_Header]:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
    rows, lines_above = [], 0
    for cells in islice(reader, 5 * _ROWS_SEARCHED):
        rows.append(_Header(delimiter, lines_above, cells))
        lines_above = reader.line_num
    return [row for row in rows if any(map(str.strip, row.cells))]


def _known_names(row: _Header, columns: dict[str, str]) -> int:
    """How many cells are known field names, provided that they are enough to read a record by."""
    known = COLUMN_OF | {fold(theirs): ours for ours, theirs in columns.items()}
    found = {known[name] for cell in row.cells if len(cell) < 200 and (name := fold(cell)) in known}
    return len(found) if any(names <= found for names in _SUFFICIENT) else 0


def _regularity(rows: list[_Header]) -> float:
    """The share of rows that have the commonest width, or 0 unless most do, as with stray commas in text."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    share = max(widths.values(), default=0) / max(len(rows), 1)
    return share if share > 0.5 else 0


def _next_cells(lines: _Lines, header: _Header) -> list[str] | None:
    delimiter = header.delimiter

    def parse(spaced: bool = header.is_spaced, quote: str | None = '"') -> list[str] | None:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, quotechar=quote, strict=True)
        return next(rows, None)

    try:
        cells = parse()
    except csv.Error:
        if delimiter != "\t":
            raise
        return parse(quote=None)  # many TSV writers never quote, so a cell may just begin with one
    # A leading space is part of a completion, unless a person typed it before an opening quote.
    if any(re.match(' +"', cell) and delimiter + cell in "".join(lines.taken) for cell in cells or ()):
        with suppress(csv.Error):
            return parse(spaced=True)
        return parse()
    return cells


def _row(cells: list[str], header: _Header, line: int, raw: str) -> Row:
    names = header.names
    if any(map(str.strip, cells[len(names) :])):
        remedy = f"Put quotes around text that holds {header.delimiter!r}"
        problem = f"it has {len(cells)} cells where the table has {len(names)} columns. {remedy}"
        return Row(line=line, problem=problem, raw=raw)
    value = {
        name or f"column {position}": cell and cell.replace("\r\n", "\n")
        for position, (name, cell) in enumerate(zip_longest(names, cells[: len(names)]), 1)
        if name or cell
    }
    return Row(value, line, raw=raw, map_strings=partial(_map_cells, cells, header.delimiter))


def _map_cells(cells: list[str], delimiter: str, raw: str, function: Callable[[str], str]) -> str:
    mapped = [cell if (new := function(old := cell.replace("\r\n", "\n"))) == old else new for cell in cells]
    line, row = raw.rstrip("\r\n"), io.StringIO()
    needs_quotes = any(cell.startswith('"') or set(cell) & {delimiter, "\r", "\n"} for cell in mapped)
    if line == delimiter.join(cells) and not needs_quotes:  # Many TSV files never quote.
        return delimiter.join(mapped) + raw[len(line) :]
    csv.writer(row, delimiter=delimiter).writerow(mapped)
    return row.getvalue().removesuffix("\r\n") + raw[len(line) :]
