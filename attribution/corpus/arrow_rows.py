"""Parquet and Arrow files, a batch at a time. Import it lazily: pyarrow is slow to load."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from attribution.core.errors import BadRecord, first_line, place, refusal
from attribution.corpus.files import Row, compression_of, open_bytes
from attribution.corpus.limits import MAX_NESTING, MAX_RECORD_CHARACTERS, TOO_DEEP, TOO_LARGE, load_json

_BATCH_ROWS = 256
_BATCH_BYTES = 8_000_000


@contextmanager
def open_columnar(path: Path) -> Iterator[Any]:
    """A `ParquetFile`, or a reader of either Arrow format."""
    with open_bytes(path) as file:
        magic = file.read(6)
    with open_bytes(path) as file:
        if magic.startswith(b"PAR1"):
            # Buffered columns are read in turns, and each step back restarts a compressed file.
            yield pq.ParquetFile(file, buffer_size=0 if compression_of(path) else 1 << 20, pre_buffer=False)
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


def columnar_rows(path: Path) -> Iterator[Row]:
    with open_columnar(path) as reader:
        yield from rows_of(batches_of(reader, path))


def rows_of(batches: Iterable[pa.RecordBatch]) -> Iterator[Row]:
    for batch in batches:
        for start in range(0, len(batch), _BATCH_ROWS):
            yield from _rows(batch.slice(start, _BATCH_ROWS))


def _rows(batch: pa.RecordBatch) -> list[Row]:
    """Converts a batch at once, or else row by row, so that a bad row spoils only itself."""
    types = {field.name: field.type for field in batch.schema}
    try:
        if batch.nbytes > MAX_RECORD_CHARACTERS:
            raise BadRecord(TOO_LARGE)
        return [Row({key: _as_json(row[key], types[key], 1) for key in row}) for row in batch.to_pylist()]
    except (BadRecord, ValueError, OverflowError) as error:
        if len(batch) == 1:
            return [Row(problem=first_line(error))]
    return [row for start in range(len(batch)) for row in _rows(batch.slice(start, 1))]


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
