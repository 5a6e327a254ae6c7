"""Parquet and Arrow files, a batch at a time. Import it lazily: pyarrow is slow to load."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from attribution.core.errors import first_line
from attribution.corpus.files import COPY_AGAIN, compression_of, open_bytes
from attribution.corpus.limits import (
    MAX_NESTING,
    MAX_RECORD_CHARACTERS,
    TOO_DEEP,
    TOO_LARGE,
    BadRecord,
    load_json,
)
from attribution.corpus.rows import Row, library_errors, place, refusal

_BATCH_ROWS = 256
_BATCH_BYTES = 8_000_000


@contextmanager
def open_columnar(path: Path) -> Iterator[Any]:
    """A `ParquetFile`, or a reader of either Arrow format."""
    with library_errors(path, "cannot be read as Parquet or Arrow", COPY_AGAIN), ExitStack() as stack:
        name = str(path)
        if compression_of(path):  # The readers seek, which in a compressed file means starting over.
            name = f"{stack.enter_context(tempfile.TemporaryDirectory())}/plain"
            with open_bytes(path) as compressed, Path(name).open("wb") as plain:
                shutil.copyfileobj(compressed, plain)
        file = stack.enter_context(pa.OSFile(name))
        magic = file.read(6)
        file.seek(0)
        if magic.startswith(b"PAR1"):
            yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        else:
            yield pa.ipc.open_file(file) if magic == b"ARROW1" else pa.ipc.open_stream(file)


def batches_of(reader: Any, path: Path) -> Iterator[pa.RecordBatch]:
    if isinstance(reader, pa.ipc.RecordBatchFileReader):
        yield from map(reader.get_batch, range(reader.num_record_batches))
    elif not isinstance(reader, pq.ParquetFile):
        yield from reader
    else:
        before = 0
        for index in range(reader.num_row_groups):
            group = reader.metadata.row_group(index)
            row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
            if row_bytes > 4 * MAX_RECORD_CHARACTERS:
                raise refusal(place(path, None, before + 1), TOO_LARGE)
            rows = max(1, min(_BATCH_ROWS, _BATCH_BYTES // row_bytes))
            yield from reader.iter_batches(rows, row_groups=[index], use_threads=False)
            before += group.num_rows


def writer_like(reader: Any, output: BinaryIO) -> Any:
    """A writer of the reader's format, schema and codec."""
    if isinstance(reader, pq.ParquetFile):
        codec = reader.metadata.row_group(0).column(0).compression if reader.num_row_groups else "none"
        return pq.ParquetWriter(
            output, reader.schema_arrow, compression=codec.replace("UNCOMPRESSED", "none")
        )
    new = pa.ipc.new_file if isinstance(reader, pa.ipc.RecordBatchFileReader) else pa.ipc.new_stream
    return new(output, reader.schema)


def columnar_rows(path: Path) -> Iterator[Row]:
    with open_columnar(path) as reader:
        yield from rows_of(batches_of(reader, path))


def rows_of(batches: Iterable[pa.RecordBatch]) -> Iterator[Row]:
    for batch in batches:
        for start in range(0, batch.num_rows, _BATCH_ROWS):
            yield from _rows(batch.slice(start, _BATCH_ROWS))


def _rows(batch: pa.RecordBatch) -> list[Row]:
    """Converts a batch at once, or else row by row, so that a bad row spoils only itself."""
    problem = TOO_LARGE
    if batch.nbytes <= MAX_RECORD_CHARACTERS:
        try:
            types = {field.name: field.type for field in batch.schema}
            return [
                Row({name: _as_json(value, types[name], 1) for name, value in row.items()})
                for row in batch.to_pylist()
            ]
        except (BadRecord, ValueError, OverflowError) as error:
            problem = first_line(error)
    if batch.num_rows == 1:
        return [Row(problem=problem)]
    return [row for start in range(batch.num_rows) for row in _rows(batch.slice(start, 1))]


def _as_json(value: Any, kind: pa.DataType, depth: int) -> object:
    """Undoes what Arrow does to JSON: a null for each key that another row has, and maps as pairs."""
    if depth > MAX_NESTING:
        raise BadRecord(TOO_DEEP)
    if isinstance(value, dict) and pa.types.is_struct(kind):
        held = ((key, item) for key, item in value.items() if item is not None)
        return {key: _as_json(item, kind.field(key).type, depth + 1) for key, item in held}
    if isinstance(value, list) and pa.types.is_map(kind):
        return {str(key): _as_json(item, kind.item_type, depth + 1) for key, item in value}
    if isinstance(value, list) and pa.types.is_nested(kind) and not pa.types.is_primitive(kind.value_type):
        return [_as_json(item, kind.value_type, depth + 1) for item in value]
    if isinstance(value, str) and isinstance(kind, pa.JsonType):
        return load_json(value)
    return value
