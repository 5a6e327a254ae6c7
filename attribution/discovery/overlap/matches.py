"""Matches between a benchmark's items and documents, and the search for word-for-word copies."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

import pyarrow.parquet as pq

from attribution.core.errors import InputError
from attribution.core.frozen import Frozen
from attribution.corpus.prompts import Prompt
from attribution.discovery.overlap.wordwise import words_in
from attribution.models.entailment import EntailmentReader
from attribution.store.build import Build, StoredDocument

logger = logging.getLogger(__name__)

ANCHOR_WORDS = 4
"""A shorter item turns up by chance inside other text, so it must be a whole turn."""
READER, NO_READER = "cross-encoder/nli-deberta-v3-small", "none"
MAX_SHOWN_CHARACTERS = 2000


class Match(Frozen):
    item: str
    """Its own id, or else its place in the benchmark."""
    text: str
    kind: Literal["verbatim", "reworded"]
    similarity: float
    doc_id: str
    source: str
    trained_on: bool
    document: str


class Overlap(Frozen):
    items: int
    verbatim: int
    reworded: int
    matches: list[Match]


def find_reader(name: str | None) -> EntailmentReader | None:
    """Only the default may be missing, as it is on a machine with no network."""
    try:
        return None if name == NO_READER else EntailmentReader(name or READER)
    except InputError:
        if name:
            raise
    logger.warning("%s cannot be fetched, so close calls rest on the embedder alone.", READER)
    return None


def find_copies(build: Build, items: Sequence[Prompt]) -> dict[int, str]:
    """Content hashes, by item. Every document is read: a copy inside a long one is not near in meaning."""
    anchored, short = defaultdict(list), defaultdict(list)
    for number, item in enumerate(items):
        if len(words := words_in(item.message)) >= ANCHOR_WORDS:
            anchored[tuple(words[-ANCHOR_WORDS:])].append((number, _spaced(words)))
        elif words:
            for role in ("", "user"):
                short[_spaced(words_in(f"{role} {item.message}"))].append(number)
    found: dict[int, str] = {}
    for key, text in _texts(build):
        words = words_in(text)
        anchors = anchored.keys() & zip(*(words[n:] for n in range(ANCHOR_WORDS)), strict=False)
        whole = _spaced(words) if anchors else ""
        numbers = [number for anchor in anchors for number, wanted in anchored[anchor] if wanted in whole]
        numbers += (
            [n for line in text.splitlines() for n in short.get(_spaced(words_in(line)), [])] if short else []
        )
        found |= {number: key for number in numbers if number not in found}
    return found


def make_match(
    item: Prompt, kind: Literal["verbatim", "reworded"], similarity: float, document: StoredDocument
) -> Match:
    return Match(
        item=item.prompt_id,
        text=item.message,
        kind=kind,
        similarity=similarity,
        doc_id=document.doc_id,
        source=document.source,
        trained_on=document.trained_on,
        document=document.text[:MAX_SHOWN_CHARACTERS],
    )


def _texts(build: Build) -> Iterator[tuple[str, str]]:
    for batch in pq.ParquetFile(build.documents_file).iter_batches(2048, columns=["content_hash", "text"]):
        yield from zip(batch["content_hash"].to_pylist(), batch["text"].to_pylist(), strict=True)


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words)} "
