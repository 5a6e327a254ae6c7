"""Documents as table rows with their counts of tokens. A large corpus is tokenised in several processes."""

import json
import pickle
import time
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import pyarrow as pa
from joblib import Parallel, cpu_count, delayed

from attribution.core.errors import InputError
from attribution.corpus.document import Document
from attribution.corpus.reading import InvalidRecord
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.truncation import truncate

ROWS_PER_GROUP = 2048
TEXT_COLUMNS = ["doc_id", "content_hash", "source", "file", "text", "metadata", "content"]
COUNT_COLUMNS = ["record", "tokens", "trained_tokens", "cut_tokens", "images"]
AS_READ = pa.schema(
    [(name, pa.string()) for name in TEXT_COLUMNS] + [(name, pa.int64()) for name in COUNT_COLUMNS]
)
SECONDS_ALONE = 60
"""Tokenising runs in one process for this long, since workers take some ten seconds to start."""
MOST_WORKERS = 8
"""Capped, since each worker imports torch and transformers."""
IDLE_SECONDS = 30

Record = Document | InvalidRecord
Group = tuple[pa.Table, list[InvalidRecord]]


def tokenized(records: Iterator[Record], encoder: Encoder, skip_invalid: bool) -> Iterator[Group]:
    """Rows in the corpus's order, a group at a time, each with the records that it left out."""
    groups = iter(lambda: list(islice(records, ROWS_PER_GROUP)), [])
    deadline = time.monotonic() + SECONDS_ALONE
    while time.monotonic() < deadline and (group := next(groups, None)):
        yield _group(group, encoder, skip_invalid)
    workers, pickled = min(cpu_count(), MOST_WORKERS), b""
    while several := list(islice(groups, workers)):
        pickled = pickled or pickle.dumps(encoder)
        # joblib's workers, unlike multiprocessing's, do not run the caller's script again.
        parallel = Parallel(workers, idle_worker_timeout=IDLE_SECONDS)
        yield from parallel(delayed(_in_worker)(group, pickled, skip_invalid) for group in several)


def _in_worker(records: list[Record], pickled_encoder: bytes, skip_invalid: bool) -> Group:
    return _group(records, _unpickled(pickled_encoder), skip_invalid)


@lru_cache(maxsize=1)
def _unpickled(encoder: bytes) -> Encoder:
    """Unpickles the encoder once per worker, since a large tokenizer takes a second to load."""
    return pickle.loads(encoder)


def _group(records: list[Record], encoder: Encoder, skip_invalid: bool) -> Group:
    rows, skipped = [], []
    for record in records:
        if isinstance(record, InvalidRecord):
            skipped.append(record)
            continue
        try:
            rows.append(_row(record, encoder))
        except InputError as error:
            if not skip_invalid:
                raise InputError(f"{record.file}, record {record.record}: {error}") from error
            skipped.append(InvalidRecord(record.file, record.record, None, str(error)))
    return pa.Table.from_pylist(rows, AS_READ), skipped


def _row(document: Document, encoder: Encoder) -> dict[str, Any]:
    whole = encoder.encode_uncut(document.parts)
    seen = [truncate(sequence, encoder.settings) for sequence in whole]
    return {
        "doc_id": document.given_id,
        "content_hash": document.content_hash,
        "source": document.source,
        "file": document.file,
        "text": document.text,
        "metadata": json.dumps(document.metadata, ensure_ascii=False),
        "content": document.content,
        "record": document.record,
        "tokens": sum(map(len, seen)),
        "trained_tokens": sum(sequence.trained_tokens for sequence in seen),
        "cut_tokens": sum(map(len, whole)) - sum(map(len, seen)),
        "images": document.images,
    }
