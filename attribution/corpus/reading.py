"""Streams a corpus as documents."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from attribution.core.errors import BadRecord, InputError, place, refusal, suggestion
from attribution.corpus.containers import ReadOptions
from attribution.corpus.document import Document
from attribution.corpus.files import Row
from attribution.corpus.records import read_record, record_fields
from attribution.corpus.sources import SourceFile, absolute_source, open_source
from attribution.corpus.token_rows import Decode

__all__ = ["InvalidRecord", "ReadOptions", "absolute_source", "read_corpus"]

logger = logging.getLogger(__name__)

_DEFAULTS = ReadOptions()
_Sources = dict[str, list[SourceFile]]


@dataclass(frozen=True)
class InvalidRecord:
    file: str
    record: int
    line: int | None
    reason: str


def read_corpus(
    sources: Sequence[str],
    options: ReadOptions = _DEFAULTS,
    decode: Decode | None = None,
    records: range | None = None,
) -> Iterator[Document | InvalidRecord]:
    """Every record of every source, in order. A file that several sources name is read once.

    `decode` turns token ids into text, for rows that a trainer prepared. Invalid records are yielded only
    with `options.skip_invalid`. Choices between two possible readings are logged as warnings.
    `records` reads only those of each file, counted from 1.
    """
    if not sources:
        raise InputError("No corpus was named. Name a file, a folder or a hub data set.")
    return _documents({source: open_source(source, options) for source in sources}, options, decode, records)


def first_row(sources: Sequence[str], options: ReadOptions = _DEFAULTS) -> dict[str, object]:
    """The corpus's first record that has named fields, as it is in the file."""
    for _, _, row in _numbered_rows({source: open_source(source, options) for source in sources[:1]}, None):
        with suppress(BadRecord):
            return record_fields(row.checked_value()).rest()
    return {}


def _documents(
    found: _Sources, options: ReadOptions, decode: Decode | None, records: range | None
) -> Iterator[Document | InvalidRecord]:
    noticed: set[str] = set()
    unseen_columns, names = set(options.columns), []
    for file, number, row in _numbered_rows(found, records):
        try:
            fields = record_fields(row.checked_value(), options.columns)
            names = fields.names
            document = read_record(fields, decode, options.trainer)
        except BadRecord as error:
            if not options.skip_invalid:
                fault = refusal(place(file.name, row.line, number), error)
                raise InputError(f"{fault} To go on without such records, pass --skip-invalid.") from None
            yield InvalidRecord(file.name, number, row.line, str(error))
            continue
        unseen_columns -= fields.mapped.keys()
        for notice in (notice for notice in fields.notices if notice not in noticed):
            noticed.add(notice)
            logger.warning("%s: %s.", place(file.name, row.line, number), notice)
        yield replace(document, source=document.source or file.label, file=file.name, record=number)

    for ours in sorted(unseen_columns):
        theirs = options.columns[ours]
        flag, hint = f"--column {ours}={theirs}", suggestion(theirs, names) or " Check the name"
        if not records:
            raise refusal(flag, f"no readable record has that column.{hint}")
        logger.warning("%s", refusal(flag, f"no record read has that column.{hint}"))


def _numbered_rows(found: _Sources, records: range | None) -> Iterator[tuple[SourceFile, int, Row]]:
    has_rows: dict[str, bool] = {}
    for source, files in found.items():
        for file in (file for file in files if file.name not in has_rows):
            has_rows[file.name] = False
            for number, row in enumerate(islice(file.rows, records.stop - 1 if records else None), 1):
                has_rows[file.name] = True
                if not records or number in records:
                    yield file, number, row
        if not any(has_rows[file.name] for file in files):
            raise refusal(source, "it has no records. Name the data that the model was trained on")
