"""What is wrong with one record, and where it is."""

from collections.abc import Iterator
from contextlib import contextmanager

from attribution.core.errors import refusal


class BadRecord(Exception):
    """What is wrong with one record or report. `located` adds the file."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.line = line


def place(file: object, line: int | None, record: int | None = None) -> str:
    if line is not None:
        return f"{file}, line {line}"
    return str(file) if record is None else f"{file}, record {record}"


@contextmanager
def located(file: object, line: int | None = None, record: int | None = None) -> Iterator[None]:
    """Turns a `BadRecord` into an `InputError` that names its place."""
    try:
        yield
    except BadRecord as error:
        raise refusal(place(file, error.line or line, record), error) from None
