"""Copies a corpus file with some records dropped or changed, leaving the others as they were."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from attribution.core.errors import place, refusal
from attribution.corpus.arrow_rows import batches_of, open_columnar, rows_of
from attribution.corpus.containers import ReadOptions, format_of, text_pieces
from attribution.corpus.files import Overflow, Row, TextFile, compression_of, open_compressed
from attribution.corpus.sources import hub_batches, is_hub_name
from attribution.cures.remedies.remedy import Replacements
from attribution.cures.writing.rewriting import map_values, rewrite

Changes = Mapping[int, Replacements | None]
"""By `Document.record`. None drops it."""


def write_changed(file: str, changes: Changes, destination: Path, options: ReadOptions) -> int:
    """Writes `file` (a `Document.file`) with these changes, and returns how many records remain.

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
            total = _copy(file, draft, changes, options)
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


def _copy(file: str, draft: Path, changes: Changes, options: ReadOptions) -> int:
    """Returns how many records the file has, counted as `read_corpus` does, invalid ones included."""
    if is_hub_name(file):
        return _copy_batches(hub_batches(file, options), changes, draft, options)
    path = Path(file)
    if not path.is_file():
        raise refusal(file, "there is no such file. If it moved, index it again")
    if (kind := format_of(path)) == "eval":
        raise refusal(file, "a .eval log cannot be rewritten. Use `inspect log convert --to json` first")
    with open_compressed(draft, compression_of(path), "wb") as output:
        if kind != "columnar":
            return _copy_text(TextFile(path, options.encoding), output, changes, options)
        with open_columnar(path) as reader:
            return _copy_batches(batches_of(reader, path), changes, output, options, like=reader)


def _copy_text(file: TextFile, output: BinaryIO, changes: Changes, options: ReadOptions) -> int:
    output.write(file.encode(file.bom))
    number, follows_a_row = 0, False
    for piece in text_pieces(file, options):
        if isinstance(piece, Row):
            number += 1
            if (change := changes.get(number, {})) is not None:
                raw = piece.raw
                if change and piece.map_strings:
                    raw = rewrite(piece.value, partial(piece.map_strings, raw), change, options)
                output.write(_encoded(file, piece.separator + raw if follows_a_row else raw, number))
                follows_a_row = True
        elif not (isinstance(piece, Overflow) and changes.get(number, {}) is None):
            output.write(file.encode(piece))
            follows_a_row = False
    return number


def _encoded(file: TextFile, text: str, number: int) -> bytes:
    try:
        return file.encode(text)
    except UnicodeEncodeError:
        reason = (
            f"its new text cannot be written in {file.encoding}. Save the file as UTF-8, and index it again"
        )
        raise refusal(place(file.path, None, number), reason) from None


def _copy_batches(
    batches: Iterator[pa.RecordBatch], changes: Changes, output: Any, options: ReadOptions, like: Any = None
) -> int:
    """Writes the rows that remain, in the format of the reader `like`, else Parquet. Counts all rows."""
    first, total = list(islice(batches, 1)), 0
    schema = first[0].schema if first else getattr(like, "schema_arrow", pa.schema([]))
    if isinstance(like, pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader):
        new = pa.ipc.new_file if isinstance(like, pa.ipc.RecordBatchFileReader) else pa.ipc.new_stream
        writer = new(output, like.schema)
    else:
        codec = like.metadata.row_group(0).column(0).compression if like and first else "zstd"
        writer = pq.ParquetWriter(output, schema, compression=codec.replace("UNCOMPRESSED", "none"))
    with writer:
        for batch in filter(len, chain(first, batches)):
            own = [changes.get(total + row, {}) for row in range(1, len(batch) + 1)]
            kept = [change is not None for change in own]
            writer.write_batch(_rewritten(batch, own, options).filter(kept).cast(schema))
            total += len(batch)
    return total


def _rewritten(
    batch: pa.RecordBatch, changes: list[Replacements | None], options: ReadOptions
) -> pa.RecordBatch:
    if not any(changes):
        return batch
    rows = (batch.slice(number, 1) for number in range(len(batch)))
    return pa.concat_batches(
        [_rewritten_row(row, it, options) if it else row for row, it in zip(rows, changes, strict=True)]
    )


def _rewritten_row(row: pa.RecordBatch, replacements: Replacements, options: ReadOptions) -> pa.RecordBatch:
    """Only the cells that change are made again, so the others keep their exact values."""
    [old], [parsed] = row.to_pylist(), rows_of([row])
    new = rewrite(parsed.value, partial(map_values, old), replacements, options)
    for number, column in enumerate(row.schema):
        if new[column.name] != old[column.name]:
            row = row.set_column(number, column, pa.array([new[column.name]], column.type))
    return row
