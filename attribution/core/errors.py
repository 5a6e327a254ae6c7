"""The one error that means "the input is at fault", and the parts of its messages."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Bad input. The message names the place and the remedy; the command line exits with status 2."""


class BadRecord(Exception):
    """What is wrong with one record or report. `located` adds the file."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.line = line


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(". ") if lines else type(error).__name__


def place(file: object, line: int | None, record: int | None = None) -> str:
    if line is not None:
        return f"{file}, line {line}"
    return str(file) if record is None else f"{file}, record {record}"


def refusal(where: object, reason: object) -> InputError:
    message = f"{where}: {reason}"
    return InputError(message if message.endswith((".", "?")) else f"{message}.")


@contextmanager
def located(file: object, line: int | None = None, record: int | None = None) -> Iterator[None]:
    """Turns a `BadRecord` into an `InputError` that names its place."""
    try:
        yield
    except BadRecord as error:
        raise refusal(place(file, error.line or line, record), error) from None


@contextmanager
def library_errors(where: object, problem: str, remedy: str) -> Iterator[None]:
    """Turns any error into an `InputError`. Each codec, format and HTTP client has error types of its own."""
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise refusal(error.filename or where, "permission denied. Make the file readable") from None
    except Exception as error:
        raise refusal(where, f"{problem} ({first_line(error)}). {remedy}") from error


def describe(value: object) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    if value is None:
        return "nothing"
    shown = repr(value[:50] if isinstance(value, str | bytes) else value)
    return f"{shown[:40]}…" if len(shown) > 40 else shown


def suggestion(typed: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(typed.lower()[:100], spellings, n=1, cutoff=cutoff)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""
