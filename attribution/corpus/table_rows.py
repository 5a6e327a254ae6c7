"""CSV and TSV, as programs write them and as spreadsheets save them."""

import csv
import logging
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import zip_longest

from attribution.corpus.limits import MAX_RECORD_CHARACTERS, MAX_RECORD_LINES, TOO_LARGE
from attribution.corpus.rows import Piece, Row, place, refusal
from attribution.corpus.table_layout import Layout, find_layout
from attribution.corpus.text_file import BLANK, TextFile

logger = logging.getLogger(__name__)


def table_pieces(file: TextFile, usual_delimiter: str, columns: dict[str, str]) -> Iterator[Piece]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_CHARACTERS))
    layout = find_layout(file.head(), usual_delimiter, columns)
    lines = _Lines(file)
    for _ in range(layout.lines_above):
        next(lines)
    above = lines.commit()
    yield above
    if re.sub(r"(?i)sep=.", "", above).strip(BLANK + layout.delimiter + '"'):
        logger.warning("%s: the %d lines above the header are not read.", file.name, layout.lines_above)

    header = None
    if layout.has_header:
        header = next(csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=layout.spaced))
        _refuse_repeated_names(layout, place(file.name, lines.number))
        yield lines.commit()
    elif layout.names:
        logger.warning(
            "%s has no header, so its columns are read as: %s.", file.name, ", ".join(layout.names)
        )

    while True:
        line = lines.number
        try:
            cells = _next_cells(lines, layout)
        except csv.Error as error:
            problem = f'its quotes do not pair up ({error}). Inside a quoted cell, write a quote as ""'
            yield Row(line=line, problem=problem, raw=lines.commit())
            continue
        if cells is None:
            return
        raw = lines.commit()
        # Files that were joined repeat their header.
        is_frame = cells == header or not any(cell.strip(BLANK) for cell in cells)
        yield raw if is_frame else _row(cells, layout, line, raw)


class _Lines:
    """Lines for `csv.reader` that remember the row in hand, so that it can be parsed again or copied."""

    def __init__(self, file: TextFile) -> None:
        self._name = file.name
        self._source = file.lines()
        self._again: deque[str] = deque()
        self._taken: list[str] = []
        self._length = 0
        self.number = 1

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = self._again.popleft() if self._again else next(self._source)
        self._taken.append(line)
        self._length += len(line)
        if self._length > MAX_RECORD_CHARACTERS or len(self._taken) > MAX_RECORD_LINES:
            raise refusal(place(self._name, self.number), TOO_LARGE)
        return line.lstrip("\ufeff") if len(self._taken) == 1 else line

    @property
    def text(self) -> str:
        return "".join(self._taken)

    def rewind(self) -> None:
        self._again.extendleft(reversed(self._taken))
        self._taken, self._length = [], 0

    def commit(self) -> str:
        text = self.text
        self.number += len(self._taken)
        self._taken, self._length = [], 0
        return text


def _next_cells(lines: _Lines, layout: Layout) -> list[str] | None:
    def parse(spaced: bool = layout.spaced, quote: str | None = '"') -> list[str] | None:
        lines.rewind()
        reader = csv.reader(
            lines, delimiter=layout.delimiter, skipinitialspace=spaced, quotechar=quote, strict=True
        )
        return next(reader, None)

    try:
        cells = parse()
    except csv.Error:
        if layout.delimiter != "\t":
            raise
        return parse(quote=None)  # many TSV writers never quote, so a cell may just begin with one
    # A leading space is part of a completion, unless a person typed it before an opening quote.
    for cell in cells or ():
        if (
            cell.startswith(" ")
            and cell.lstrip(" ").startswith('"')
            and layout.delimiter + cell in lines.text
        ):
            try:
                return parse(spaced=True)
            except csv.Error:
                return parse()
    return cells


def _row(cells: list[str], layout: Layout, line: int, raw: str) -> Row:
    names = layout.names
    if any(map(str.strip, cells[len(names) :])):
        problem = (
            f"it has {len(cells)} cells where the table has {len(names)} columns. "
            f"Put quotes around text that holds {layout.delimiter!r}"
        )
        return Row(line=line, problem=problem, raw=raw)
    value = {
        name or f"column {position}": cell and cell.replace("\r\n", "\n")
        for position, (name, cell) in enumerate(zip_longest(names, cells[: len(names)]), 1)
        if name or cell
    }
    return Row(value, line, raw=raw)


def _refuse_repeated_names(layout: Layout, where: str) -> None:
    for name, count in Counter(filter(None, layout.names)).items():
        if count > 1:
            raise refusal(where, f"the header has {count} columns called {name!r}. Give each its own name")
