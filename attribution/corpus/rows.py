"""What every kind of file is cut into, and how a fault is reported at its place in the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from attribution.core.errors import InputError, first_line
from attribution.corpus.limits import BadRecord


@dataclass(frozen=True)
class Row:
    value: object = None
    line: int | None = None
    problem: str | None = None
    """Why it has no value."""
    raw: str = ""
    """Its text in the file."""
    separator: str = ""
    """The text between it and the row before, which is removed with it."""

    def checked_value(self) -> object:
        if self.problem:
            raise BadRecord(self.problem)
        return self.value


class Overflow(str):
    """More of the row before, which was too long to hold at once."""


Piece = Row | Overflow | str
"""A text file's pieces add up to the file. A plain `str` is what surrounds the rows: a header, a bracket."""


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
