"""Small tables of documents' contents: a whitening's reference documents, or a shard's."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow.parquet as pq

from attribution.corpus.document import Parts, parts_from_json

Contents = Mapping[str, Parts]
"""Documents by their content hash."""


def read_contents(path: Path) -> Contents:
    table = pq.ParquetFile(path).read(columns=["content_hash", "content"]).to_pydict()
    return dict(zip(table["content_hash"], map(parts_from_json, table["content"]), strict=True))
