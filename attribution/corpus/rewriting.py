"""Copies a corpus file without some of its records, leaving the others as they were."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from attribution.corpus.compression import compression_of, open_compressed
from attribution.corpus.containers import container_of, text_pieces
from attribution.corpus.hub import hub_batches, is_hub_name, open_hub_split
from attribution.corpus.options import ReadOptions
from attribution.corpus.rows import Overflow, Row, refusal
from attribution.corpus.text_file import TextFile

_ROW_GROUP_BYTES = 32_000_000


class _Tally:
    """Numbers the records as `read_corpus` does, invalid ones included."""

    def __init__(self, dropped: Collection[int]) -> None:
        self.dropped = set(dropped)
        self.seen = self.kept = 0

    def keeps_next(self) -> bool:
        self.seen += 1
        keeps = self.seen not in self.dropped
        self.kept += keeps
        return keeps


def write_without(file: str, records: Collection[int], destination: Path, options: ReadOptions) -> int:
    """Writes `file` (a `Document.file`) without those `Document.record`s, and returns how many remain.

    The copy has the file's format, encoding and compression; a hub data set becomes Parquet.
    It appears whole or not at all, and never replaces anything.
    """
    taken = refusal(str(destination), "it already exists. Choose another name, or move it away")
    if os.path.lexists(destination):
        raise taken
    tally = _Tally(records)
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".writing-") as folder:
            draft = Path(folder) / destination.name
            _copy(file, draft, tally, options)
            if absent := sorted(number for number in tally.dropped if not 1 <= number <= tally.seen):
                reason = (
                    f"it has {tally.seen} records, so no record {absent[0]}. If it changed, index it again"
                )
                raise refusal(file, reason)
            # Claims the name, which a rename alone would take from whoever made it meanwhile.
            destination.touch(exist_ok=False)
            draft.replace(destination)
    except OSError as error:
        if os.path.lexists(destination):
            raise taken from None
        raise refusal(str(destination), f"cannot be written: {error.strerror}") from None
    return tally.kept


def _copy(file: str, draft: Path, tally: _Tally, options: ReadOptions) -> None:
    if is_hub_name(file):
        batches = hub_batches(file, open_hub_split(file, options))
        _write_parquet(_kept_rows(batches, tally), draft, schema=None, codec="zstd")
        return
    path = Path(file)
    if not path.is_file():
        raise refusal(file, "there is no such file. If it moved, index it again")
    container = container_of(path)
    if container == "eval":
        raise refusal(file, "a .eval log cannot be rewritten. Use `inspect log convert --to json` first")
    if container == "text":
        _copy_text(TextFile(path, options.encoding), draft, tally, options)
    elif (compression := compression_of(path)) is None:
        _copy_columnar(path, draft, tally)
    else:
        plain = draft.with_name(f"{draft.name}.plain")
        _copy_columnar(path, plain, tally)
        with plain.open("rb") as copy, open_compressed(draft, compression, "wb") as output:
            shutil.copyfileobj(copy, output)


def _copy_text(file: TextFile, draft: Path, tally: _Tally, options: ReadOptions) -> None:
    with open_compressed(draft, compression_of(file.path), "wb") as output:
        output.write(file.encode(file.bom))
        keeping = follows_a_row = False
        for piece in text_pieces(file, options):
            if isinstance(piece, Row):
                if keeping := tally.keeps_next():
                    output.write(file.encode(piece.separator + piece.raw if follows_a_row else piece.raw))
                    follows_a_row = True
            elif keeping or not isinstance(piece, Overflow):
                output.write(file.encode(piece))
                follows_a_row = False


def _copy_columnar(path: Path, draft: Path, tally: _Tally) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from attribution.corpus.arrow_rows import batches_of, open_columnar

    with open_columnar(path) as reader:
        batches = _kept_rows(batches_of(reader, str(path)), tally)
        if isinstance(reader, pq.ParquetFile):
            codec = reader.metadata.row_group(0).column(0).compression if reader.num_row_groups else "none"
            _write_parquet(batches, draft, reader.schema_arrow, codec.replace("UNCOMPRESSED", "none"))
            return
        new = pa.ipc.new_file if isinstance(reader, pa.ipc.RecordBatchFileReader) else pa.ipc.new_stream
        with new(str(draft), reader.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)


def _kept_rows(batches: Iterable[Any], tally: _Tally) -> Iterator[Any]:
    import pyarrow as pa

    for batch in batches:
        yield batch.filter(pa.array([tally.keeps_next() for _ in range(batch.num_rows)], pa.bool_()))


def _write_parquet(batches: Iterator[Any], draft: Path, schema: Any, codec: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    first = list(islice(batches, 1))
    schema = first[0].schema if first else schema or pa.schema([])
    with pq.ParquetWriter(draft, schema, compression=codec) as writer:
        group, size = [], 0
        for batch in chain(first, batches):
            group.append(batch.cast(schema))
            size += batch.nbytes
            if size > _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group, schema))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group, schema))
