"""Streams a corpus as documents."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from attribution.corpus.document import Document
from attribution.corpus.options import ReadOptions
from attribution.corpus.records import read_record
from attribution.corpus.token_rows import Decode
from attribution.errors import InputError

__all__ = ["InvalidRecord", "ReadOptions", "absolute_source", "read_corpus"]


@dataclass(frozen=True)
class InvalidRecord:
    file: str
    record: int
    line: int | None
    reason: str


def absolute_source(source: str) -> str:
    return str(Path(source).expanduser().absolute())


def read_corpus(
    sources: Sequence[str], options: ReadOptions = ReadOptions(), decode: Decode | None = None
) -> Iterator[Document | InvalidRecord]:
    for source in sources:
        if not Path(source).is_file():
            raise InputError(f"{source}: no such file.")
    for source in sources:
        with Path(source).open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    it = read_record(json.loads(line), options.columns, decode)
                except ValueError as error:
                    raise InputError(f"{source}, line {number}: {error}") from None
                name = it.source or Path(source).name
                yield Document(it.parts, name, source, number, it.own_id, it.metadata, it.media)
