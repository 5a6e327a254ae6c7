"""Copies a corpus file with some records dropped, changed or added, leaving the others as they were."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from attribution.core.errors import place, refusal
from attribution.corpus.arrow_rows import batches_of, open_columnar, rows_of
from attribution.corpus.containers import ReadOptions, format_of, text_pieces
from attribution.corpus.document import Document, Parts
from attribution.corpus.files import Overflow, Row, TextFile, compression_of, open_compressed
from attribution.corpus.json_rows import map_json_strings
from attribution.corpus.sources import hub_batches, is_hub_name
from attribution.cures.writing.rewriting import Revision, map_values

Changes = Mapping[int, Parts | None]
"""New parts by `Document.record`. None drops the record."""


@dataclass(frozen=True)
class Additions:
    documents: Sequence[Document] = ()
    """Each is written with the record numbered `Document.record` as its template."""
    after: int = 0
    """The number of the record after which they are written."""

    def like(self, record: int) -> dict[int, Parts]:
        return {order: it.parts for order, it in enumerate(self.documents) if it.record == record}


NO_ADDITIONS = Additions()


def write_changed(
    file: str, changes: Changes, destination: Path, options: ReadOptions, additions: Additions = NO_ADDITIONS
) -> int:
    """Writes `file` (a `Document.file`) with these changes, and returns how many of its records remain.

    The copy has the file's format, encoding and compression; a hub data set becomes Parquet.
    It appears whole or not at all, and never replaces anything.
    """
    taken = refusal(destination, "it already exists. Choose another name, or move it away")
    if os.path.lexists(destination):
        raise taken
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".writing-") as folder:
            draft = Path(folder) / destination.name
            total = _copy(file, draft, changes, additions, options)
            if absent := sorted(number for number in changes if not 1 <= number <= total):
                reason = f"it has {total} records, so no record {absent[0]}. If it changed, index it again"
                raise refusal(file, reason)
            # Claims the name, which a rename alone would take from whoever made it meanwhile.
            destination.touch(exist_ok=False)
            draft.replace(destination)
    except OSError as error:
        if os.path.lexists(destination):
            raise taken from None
        raise refusal(destination, f"cannot be written: {error.strerror}") from None
    return total - sum(change is None for change in changes.values())


def _copy(file: str, draft: Path, changes: Changes, additions: Additions, options: ReadOptions) -> int:
    """Writes the changed copy, and returns the original's number of records, invalid ones included."""
    if is_hub_name(file):
        return _copy_batches(hub_batches(file, options), changes, additions, draft, options)
    path = Path(file)
    if not path.is_file():
        raise refusal(file, "there is no such file. If it moved, index it again")
    if (kind := format_of(path)) == "eval":
        raise refusal(file, "a .eval log cannot be rewritten. Use `inspect log convert --to json` first")
    with open_compressed(draft, compression_of(path), "wb") as output:
        if kind != "columnar":
            return _copy_text(TextFile(path, options.encoding), output, changes, additions, options)
        with open_columnar(path) as reader:
            return _copy_batches(batches_of(reader, path), changes, additions, output, options, like=reader)


def _copy_text(
    file: TextFile, output: BinaryIO, changes: Changes, additions: Additions, options: ReadOptions
) -> int:
    output.write(file.encode(file.bom))
    number, before, added = 0, None, dict[int, tuple[str, str]]()

    def write(separator: str, raw: str) -> None:
        nonlocal before
        output.write(_encoded(file, raw if before is None else separator + raw, number))
        before = raw

    for piece in text_pieces(file, options):
        if isinstance(piece, Row):
            number += 1
            if number not in changes:
                write(piece.separator, piece.raw)
            elif parts := changes[number]:
                write(piece.separator, _revised_text(piece, Revision(piece.value, parts, options)))
            for order, parts in additions.like(number).items():
                added[order] = (
                    piece.separator,
                    _revised_text(piece, Revision(piece.value, parts, options, True)),
                )
            for _, (separator, raw) in sorted(added.items()) if number == additions.after else []:
                write(separator or ("" if (before or "").endswith(("\n", "\r")) else "\n"), raw)
        elif not (isinstance(piece, Overflow) and changes.get(number, ()) is None):
            output.write(file.encode(piece))
            before = None
    return number


def _revised_text(row: Row, revision: Revision) -> str:
    """Returns the row's revised text. A row that cannot be revised is kept, and `_read_back` refuses it."""
    if row.map_strings and revision.is_of_text:
        return revision.rewritten(partial(row.map_strings, row.raw))
    if row.map_strings is not map_json_strings:
        return row.raw
    record = row.raw.strip()
    new = revision.restructured(json.loads(record, strict=False))
    return row.raw.replace(record, json.dumps(new, ensure_ascii=record.isascii()))


def _encoded(file: TextFile, text: str, number: int) -> bytes:
    try:
        return file.encode(text)
    except UnicodeEncodeError:
        reason = (
            f"its new text cannot be written in {file.encoding}. Save the file as UTF-8, and index it again"
        )
        raise refusal(place(file.path, None, number), reason) from None


def _copy_batches(
    batches: Iterator[pa.RecordBatch],
    changes: Changes,
    additions: Additions,
    output: Any,
    options: ReadOptions,
    like: Any = None,
) -> int:
    """Writes kept rows in the format of the reader `like`, else Parquet. Returns the number of rows read."""
    first, total = list(islice(batches, 1)), 0
    schema = first[0].schema if first else getattr(like, "schema_arrow", pa.schema([]))
    if isinstance(like, pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader):
        new = pa.ipc.new_file if isinstance(like, pa.ipc.RecordBatchFileReader) else pa.ipc.new_stream
        writer = new(output, like.schema)
    else:
        codec = like.metadata.row_group(0).column(0).compression if like and first else "zstd"
        writer = pq.ParquetWriter(output, schema, compression=codec.replace("UNCOMPRESSED", "none"))
    added: dict[int, pa.RecordBatch] = {}
    with writer:
        for batch in filter(len, chain(first, batches)):
            numbers = range(total + 1, total + len(batch) + 1)
            for number in {it.record for it in additions.documents}.intersection(numbers):
                row = batch.slice(number - numbers.start, 1)
                added |= {n: _revised_row(row, it, options, True) for n, it in additions.like(number).items()}
            if any(map(changes.get, numbers)):
                rows = [(batch.slice(n - numbers.start, 1), changes.get(n)) for n in numbers]
                batch = pa.concat_batches([_revised_row(row, it, options) if it else row for row, it in rows])
            writer.write_batch(batch.filter([changes.get(n, ()) is not None for n in numbers]).cast(schema))
            total += len(numbers)
        if added:
            writer.write_batch(pa.concat_batches([added[order] for order in sorted(added)]).cast(schema))
    return total


def _revised_row(
    row: pa.RecordBatch, parts: Parts, options: ReadOptions, is_added: bool = False
) -> pa.RecordBatch:
    """Returns the revised row. Only changed cells are rebuilt, so the others keep their exact values."""
    [old], [parsed] = row.to_pylist(), rows_of([row])
    revision = Revision(parsed.value, parts, options, is_added)
    new = revision.rewritten(partial(map_values, old)) if revision.is_of_text else revision.restructured(old)
    for number, column in enumerate(row.schema):
        if new[column.name] != old[column.name]:
            row = row.set_column(number, column, pa.array([new[column.name]], column.type))
    return row
