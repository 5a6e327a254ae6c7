"""Copies a corpus file without some of its records, leaving the others as they were."""

import os
import tempfile
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from attribution.core.errors import refusal
from attribution.corpus.arrow_rows import batches_of, open_columnar
from attribution.corpus.containers import ReadOptions, format_of, text_pieces
from attribution.corpus.files import Overflow, Row, TextFile, compression_of, open_compressed
from attribution.corpus.sources import hub_batches, is_hub_name


def write_without(file: str, records: Collection[int], destination: Path, options: ReadOptions) -> int:
    """Writes `file` (a `Document.file`) without those `Document.record`s, and returns how many remain.

    The copy has the file's format, encoding and compression; a hub data set becomes Parquet.
    It appears whole or not at all, and never replaces anything.
    """
    taken = refusal(destination, "it already exists. Choose another name, or move it away")
    if os.path.lexists(destination):
        raise taken
    dropped = set(records)
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".writing-") as folder:
            draft = Path(folder) / destination.name
            total = _copy(file, draft, dropped, options)
            if absent := sorted(number for number in dropped if not 1 <= number <= total):
                reason = f"it has {total} records, so no record {absent[0]}. If it changed, index it again"
                raise refusal(file, reason)
            # Claims the name, which a rename alone would take from whoever made it meanwhile.
            destination.touch(exist_ok=False)
            draft.replace(destination)
    except OSError as error:
        if os.path.lexists(destination):
            raise taken from None
        raise refusal(destination, f"cannot be written: {error.strerror}") from None
    return total - len(dropped)


def _copy(file: str, draft: Path, dropped: set[int], options: ReadOptions) -> int:
    """Returns how many records the file has, counted as `read_corpus` does, invalid ones included."""
    if is_hub_name(file):
        return _copy_batches(hub_batches(file, options), dropped, draft)
    path = Path(file)
    if not path.is_file():
        raise refusal(file, "there is no such file. If it moved, index it again")
    if (kind := format_of(path)) == "eval":
        raise refusal(file, "a .eval log cannot be rewritten. Use `inspect log convert --to json` first")
    with open_compressed(draft, compression_of(path), "wb") as output:
        if kind != "columnar":
            return _copy_text(TextFile(path, options.encoding), output, dropped, options)
        with open_columnar(path) as reader:
            return _copy_batches(batches_of(reader, path), dropped, output, like=reader)


def _copy_text(file: TextFile, output: BinaryIO, dropped: set[int], options: ReadOptions) -> int:
    output.write(file.encode(file.bom))
    number, follows_a_row = 0, False
    for piece in text_pieces(file, options):
        if isinstance(piece, Row):
            number += 1
            if number not in dropped:
                output.write(file.encode(piece.separator + piece.raw if follows_a_row else piece.raw))
                follows_a_row = True
        elif not (isinstance(piece, Overflow) and number in dropped):
            output.write(file.encode(piece))
            follows_a_row = False
    return number


def _copy_batches(batches: Iterator[pa.RecordBatch], dropped: set[int], output: Any, like: Any = None) -> int:
    """Writes the rows not `dropped`, in the format of the reader `like`, else Parquet. Counts all rows."""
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
            kept = [total + row not in dropped for row in range(1, len(batch) + 1)]
            writer.write_batch(batch.filter(kept).cast(schema))
            total += len(batch)
    return total
