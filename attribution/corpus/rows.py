"""What every kind of file is cut into, before anyone asks what its records mean."""

from dataclasses import dataclass

from attribution.core.errors import InputError


@dataclass(frozen=True)
class Row:
    value: object = None
    line: int | None = None
    problem: str | None = None
    """Why it has no value."""
    raw: str = ""
    """Its text in the file."""
    separator: str = ""
    """The text that parts it from the row before, and leaves the file with it."""


class Overflow(str):
    """More of the row before, which was too long to hold at once."""


Piece = Row | Overflow | str
"""A text file's pieces add up to the file. A plain `str` is what frames the rows: a header, a bracket."""


def place(file: str, line: int | None, record: int | None = None) -> str:
    if line is not None:
        return f"{file}, line {line}"
    return file if record is None else f"{file}, record {record}"


def refusal(where: str, reason: object) -> InputError:
    message = f"{where}: {reason}"
    return InputError(message if message.endswith((".", "?")) else f"{message}.")
