import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from attribution.corpus.files import open_compressed
from attribution.corpus.reading import ReadOptions, read_corpus


def _as_table(records, delimiter):
    text = io.StringIO()
    names = list(dict.fromkeys(name for record in records for name in record))
    writer = csv.DictWriter(text, names, delimiter=delimiter)
    writer.writeheader()
    for record in records:
        writer.writerow({key: it if isinstance(it, str) else json.dumps(it) for key, it in record.items()})
    return text.getvalue().encode()


def _as_columns(records, suffix):
    table, sink = pa.Table.from_struct_array(pa.array(records)), io.BytesIO()
    if suffix == "parquet":
        pq.write_table(table, sink, row_group_size=2)
    else:
        with (pa.ipc.new_file if suffix == "feather" else pa.ipc.new_stream)(sink, table.schema) as writer:
            writer.write_table(table, max_chunksize=2)
    return sink.getvalue()


def _serialised(records, suffix):
    if suffix == "jsonl":
        return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()
    if suffix == "json":
        return json.dumps(records, indent=2).encode()
    if suffix in ("csv", "tsv"):
        return _as_table(records, "," if suffix == "csv" else "\t")
    return _as_columns(records, suffix)


@pytest.fixture
def save(tmp_path):
    """Writes bytes, text or records, in the format and compression that the name says."""

    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            content = _serialised(content, path.name.split(".")[1])
        compression = path.suffix[1:] if path.suffix in (".gz", ".zst", ".bz2", ".xz") else None
        with open_compressed(path, compression, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


@pytest.fixture
def read():
    def decode(ids):
        if max(ids, default=0) >= 100:
            raise ValueError(f"token {max(ids)} is outside the vocabulary")
        return " ".join(map(str, ids))

    return lambda *sources, **options: list(read_corpus(sources, ReadOptions(**options), decode))


@pytest.fixture
def read_one(save, read):
    return lambda record, **options: read(save("one.jsonl", [record]), **options)[0]
