"""The terminal: results on stdout, everything else on stderr, and users' text always as plain text."""

import json
import logging
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from math import isfinite
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from attribution.core.progress import Advance
from attribution.core.visible_text import make_visible

PLAIN_OPTIONS: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False}
out = Console(**PLAIN_OPTIONS)
err = Console(stderr=True, **PLAIN_OPTIONS)

LOG_EVERY_SECONDS = 30
COLUMN_GAP, NARROWEST_PROSE = 3, 10


def plain(value: object, style: str = "", limit: int | None = None) -> Text:
    """With a limit, the text is put on one line and cut to that many characters."""
    text = str(value)
    if limit:
        text = " ".join(text[: 4 * limit].split())
        text = text if len(text) <= limit else text[: limit - 1] + "…"
    return Text(make_visible(text), style=style)


def say(*parts: str | Text) -> None:
    """One line on stdout, never broken, so that paths and commands can be copied."""
    out.print(*(plain(part) if isinstance(part, str) else part for part in parts), soft_wrap=True)


def heading(text: str) -> None:
    out.print()
    say(plain(text, "bold"))


def notify(notices: Iterable[str]) -> None:
    for notice in notices:
        err.print(Text("Note:", "yellow"), plain(notice), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(_as_json(value)))


def as_text(value: object) -> str:
    """A whole value of any type that DuckDB returns: null is empty, and what is nested is JSON."""
    value = value if isinstance(value, Decimal) else _as_json(value)
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], limit: int = 300) -> None:
    """Ids and paths are never broken. Where they do not fit side by side, each row runs down the page."""
    cells = [[c if isinstance(c, Text) else plain(_shown(c), limit=limit) for c in row] for row in rows]
    table, needed = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False), -COLUMN_GAP
    for number, column in enumerate(columns):
        own = [row[number] for row in cells]
        is_prose = any(" " in cell.plain for cell in own)
        width = max([1, *map(cell_len, column.split()), *(cell.cell_len for cell in own)])
        needed += COLUMN_GAP + (min(width, NARROWEST_PROSE) if is_prose else width)
        table.add_column(
            plain(column),
            overflow="fold",
            width=None if is_prose else width,
            no_wrap=not (is_prose or " " in column),
        )
    for row in cells:
        table.add_row(*row)
    if needed <= out.width:
        out.print(table)
        return
    for row in cells:
        for column, cell in zip(columns, row, strict=True):
            say(plain(column.ljust(max(map(len, columns))), "dim"), cell)
        out.print()


@contextmanager
def show_progress(description: str, total: float | None) -> Iterator[Advance]:
    """A bar with the time left; in a log file, a line now and then."""
    if not err.is_terminal:
        with _ProgressLog(description, total).running() as advance:
            yield advance
        return
    from rich import progress

    clock = (
        progress.TimeRemainingColumn(elapsed_when_finished=True) if total else progress.TimeElapsedColumn()
    )
    columns = progress.TextColumn("{task.description:<26}", markup=False), progress.BarColumn(), clock
    with progress.Progress(*columns, console=err, speed_estimate_period=600, redirect_stdout=False) as bars:
        task = bars.add_task(description, total=total)
        yield lambda amount: bars.advance(task, amount)
        bars.update(task, total=total or 1, completed=total or 1)


class NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notify([record.getMessage()])


class OnlyOnce(logging.Filter):
    """Drops a message that it has passed before."""

    def __init__(self) -> None:
        super().__init__()
        self._passed: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in self._passed
        self._passed.add(record.getMessage())
        return is_new


class _ProgressLog:
    def __init__(self, description: str, total: float | None) -> None:
        self._description, self._total, self._done = description, total, 0.0
        self._started = time.monotonic()
        self._ended = threading.Event()

    @contextmanager
    def running(self) -> Iterator[Advance]:
        """Logs from a thread, since some work has no total, or goes minutes without advancing."""
        err.print(plain(self._description))
        thread = threading.Thread(target=self._log, daemon=True)
        thread.start()
        try:
            yield self._advance
        finally:
            self._ended.set()
            thread.join()

    def _advance(self, amount: float) -> None:
        self._done += amount

    def _log(self) -> None:
        while not self._ended.wait(LOG_EVERY_SECONDS):
            spent = time.monotonic() - self._started
            if self._total and self._done:
                share = min(1.0, self._done / self._total)
                state = f"{share:.0%}, {_duration(spent * (1 - share) / share)} left"
            else:
                state = f"{_duration(spent)} so far"
            err.print(plain(f"{self._description}: {state}"))


def _duration(seconds: float) -> str:
    return "{} min {} s".format(*divmod(round(seconds), 60))


def _shown(cell: object) -> object:
    if isinstance(cell, list):
        return ", ".join(map(str, cell))
    return f"{cell:.4g}" if isinstance(cell, float) else "" if cell is None else cell


def _as_json(value: Any) -> Any:
    """Covers every type that DuckDB returns. JSON has no NaN, so that becomes null."""
    if hasattr(value, "model_dump"):
        return _as_json(value.model_dump())
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if isfinite(value) else None
    if isinstance(value, date):
        return value.isoformat()
    return value if value is None or isinstance(value, str | int) else str(value)
