"""How a corpus is to be read, where its files do not say."""

import codecs
from typing import Literal

from pydantic import Field, field_validator

from attribution.core.errors import InputError
from attribution.core.frozen import Frozen
from attribution.corpus.fields import COLUMN_NAMES, suggestion


class ReadOptions(Frozen):
    columns: dict[str, str] = Field(default_factory=dict)
    """Our name for a field, then the user's: {"prompt": "question"}."""
    split: str | None = None
    """Which split of a hub data set or a folder. A data set with several defaults to `train`."""
    revision: str | None = None
    """The branch, tag or commit of a hub data set."""
    subset: str | None = None
    """The configuration of a hub data set that has several."""
    encoding: str | None = None
    """For text files that are not UTF-8, UTF-16, UTF-32 or Windows-1252."""
    text_unit: Literal["paragraph", "line", "file"] | None = None
    """One record of a text file. Defaults to a paragraph, and to the whole file for Markdown."""
    skip_invalid: bool = False
    """Go on past bad records."""

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, columns: dict[str, str]) -> dict[str, str]:
        for name in columns.keys() - COLUMN_NAMES.keys():
            raise InputError(
                f"--column {name}={columns[name]}: there is no field called {name!r}."
                f"{suggestion(name, COLUMN_NAMES)} Write --column FIELD=YOUR_COLUMN, "
                f"where FIELD is one of: {', '.join(COLUMN_NAMES)}."
            )
        return columns

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise InputError(f"Unknown encoding {encoding!r}. Use a name such as cp1251 or gbk.") from None
