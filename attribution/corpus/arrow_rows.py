"""Parquet and Arrow files, a batch at a time. Import it lazily: pyarrow is slow to load."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from attribution.core.errors import first_line
from attribution.corpus.compression import compression_of, open_bytes
from attribution.corpus.limits import MAX_NESTING, MAX_RECORD_CHARACTERS, TOO_DEEP, TOO_LARGE, check_json
from attribution.corpus.rows import Row, place, refusal

_BATCH_ROWS = 256
_BATCH_BYTES = 8_000_000


@contextmanager
def open_columnar(path: Path) -> Iterator[Any]:
    """A `ParquetFile`, or a reader of either Arrow format."""
    try:
        with _seekable(path) as name, pa.OSFile(name) as file:
            magic = file.read(6)
            file.seek(0)
            if magic.startswith(b"PAR1"):
                yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            else:
                yield pa.ipc.open_file(file) if magic == b"ARROW1" else pa.ipc.open_stream(file)
    except (pa.ArrowException, OSError) as error:
        reason = (
            f"cannot be read as Parquet or Arrow ({first_line(error)}). If it was cut short, copy it again"
        )
        raise refusal(str(path), reason) from None


def batches_of(reader: Any, name: str) -> Iterator[pa.RecordBatch]:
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
                raise refusal(place(name, None, before + 1), TOO_LARGE)
            rows = max(1, min(_BATCH_ROWS, _BATCH_BYTES // row_bytes))
            yield from reader.iter_batches(rows, row_groups=[index], use_threads=False)
            before += group.num_rows


def columnar_rows(path: Path) -> Iterator[Row]:
    with open_columnar(path) as reader:
        yield from rows_of(batches_of(reader, str(path)))


def rows_of(batches: Iterable[pa.RecordBatch]) -> Iterator[Row]:
    for batch in batches:
        for start in range(0, batch.num_rows, _BATCH_ROWS):
            yield from _rows(batch.slice(start, _BATCH_ROWS))


def _rows(batch: pa.RecordBatch) -> list[Row]:
    problem = TOO_LARGE
    if batch.nbytes <= MAX_RECORD_CHARACTERS:
        try:
            types = {field.name: field.type for field in batch.schema}
            return [
                Row({name: _as_written(value, types[name], 1) for name, value in row.items()})
                for row in batch.to_pylist()
            ]
        except (ValueError, OverflowError) as error:
            problem = first_line(error)
    if batch.num_rows == 1:
        return [Row(problem=problem)]
    return [row for start in range(batch.num_rows) for row in _rows(batch.slice(start, 1))]


def _as_written(value: Any, kind: pa.DataType, depth: int) -> object:
    """Undoes what Arrow does to JSON: a null for each key that another row has, and maps as pairs."""
    if depth > MAX_NESTING:
        raise ValueError(TOO_DEEP)
    if isinstance(value, dict) and pa.types.is_struct(kind):
        held = ((key, item) for key, item in value.items() if item is not None)
        return {key: _as_written(item, kind.field(key).type, depth + 1) for key, item in held}
    if isinstance(value, list) and pa.types.is_map(kind):
        return {str(key): _as_written(item, kind.item_type, depth + 1) for key, item in value}
    if isinstance(value, list) and pa.types.is_nested(kind) and not pa.types.is_primitive(kind.value_type):
        item_type = kind.value_type
        return [_as_written(item, item_type, depth + 1) for item in value]
    if isinstance(value, str) and isinstance(kind, pa.JsonType):
        check_json(value)
        return json.loads(value)
    return value


@contextmanager
def _seekable(path: Path) -> Iterator[str]:
    if compression_of(path) is None:
        yield str(path)
        return
    with tempfile.NamedTemporaryFile() as copy:
        with open_bytes(path) as compressed:
            shutil.copyfileobj(compressed, copy)
        copy.flush()
        yield copy.name
