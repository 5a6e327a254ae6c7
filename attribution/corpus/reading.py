"""Streams a corpus as documents."""

import logging
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from attribution.core.errors import InputError
from attribution.corpus.containers import file_rows
from attribution.corpus.document import Document
from attribution.corpus.fields import suggestion
from attribution.corpus.hub import hub_batches, is_hub_name, open_hub_split
from attribution.corpus.limits import BadRecord
from attribution.corpus.options import ReadOptions
from attribution.corpus.records import read_record
from attribution.corpus.rows import Row, place, refusal
from attribution.corpus.sources import absolute_source, source_files
from attribution.corpus.token_rows import Decode

__all__ = ["InvalidRecord", "ReadOptions", "absolute_source", "read_corpus"]

logger = logging.getLogger(__name__)

_DEFAULTS = ReadOptions()
_EVERY_RECORD = range(1, sys.maxsize)


@dataclass(frozen=True)
class InvalidRecord:
    file: str
    record: int
    line: int | None
    reason: str


@dataclass(frozen=True)
class _File:
    name: str
    short_name: str
    rows: Iterator[Row]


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
    found = {source: _find(source, options) for source in sources}
    return _Reading(options, decode, records or _EVERY_RECORD).run(found)


def _find(source: str, options: ReadOptions) -> list[_File]:
    if is_hub_name(source):
        from attribution.corpus.arrow_rows import rows_of

        return [_File(source, source, rows_of(hub_batches(source, open_hub_split(source, options))))]
    paths = source_files(source, options.split)
    return [_File(str(path), _short_name(path), file_rows(path, options)) for path in paths]


def _short_name(path: Path) -> str:
    """Every `save_to_disk` shard has the same name, so its folder's says more."""
    if path.suffix == ".arrow" and (path.parent / "state.json").is_file():
        is_split = (path.parent.parent / "dataset_dict.json").is_file()
        return (path.parent.parent if is_split else path.parent).name
    return path.name


class _Reading:
    def __init__(self, options: ReadOptions, decode: Decode | None, records: range) -> None:
        self.records = records
        self.options = options
        self.decode = decode
        self.noticed: set[str] = set()
        self.unseen_columns = set(options.columns)
        self.column_names: list[str] = []

    def run(self, found: dict[str, list[_File]]) -> Iterator[Document | InvalidRecord]:
        counts: dict[str, int] = {}
        for source, files in found.items():
            for file in files:
                if file.name in counts:
                    continue
                counts[file.name] = 0
                for number, row in zip(range(1, self.records.stop), file.rows, strict=False):
                    counts[file.name] = number
                    if number in self.records:
                        yield self._read(file, number, row)
            if not any(counts[file.name] for file in files):
                raise refusal(source, "it has no records. Name the data that the model was trained on")
        for ours in sorted(self.unseen_columns):
            theirs = self.options.columns[ours]
            hint = suggestion(theirs, self.column_names) or " Check the name"
            if self.records == _EVERY_RECORD:
                raise refusal(f"--column {ours}={theirs}", f"no readable record has that column.{hint}")
            logger.warning(
                "%s", refusal(f"--column {ours}={theirs}", f"no record read has that column.{hint}")
            )

    def _read(self, file: _File, number: int, row: Row) -> Document | InvalidRecord:
        if self.unseen_columns and isinstance(row.value, dict):
            self.column_names = list(row.value)
        try:
            if row.problem:
                raise BadRecord(row.problem)
            record = read_record(row.value, self.options.columns, self.decode)
        except BadRecord as error:
            if self.options.skip_invalid:
                return InvalidRecord(file.name, number, row.line, str(error))
            fault = refusal(place(file.name, row.line, number), error)
            raise InputError(f"{fault} To go on without such records, pass --skip-invalid.") from None

        self.unseen_columns -= record.mapped
        for notice in record.notices:
            if notice not in self.noticed:
                self.noticed.add(notice)
                logger.warning("%s: %s.", place(file.name, row.line, number), notice)
        return Document(
            parts=record.parts,
            source=record.source or file.short_name,
            file=file.name,
            record=number,
            own_id=record.own_id,
            metadata=record.metadata,
            images=record.media,
        )
