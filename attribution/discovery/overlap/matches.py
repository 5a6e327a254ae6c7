"""Which of a benchmark's items occur in the training corpus, word for word or reworded."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

import pyarrow.parquet as pq

from attribution.core.errors import InputError
from attribution.core.runner import Runner
from attribution.corpus.document import Frozen
from attribution.corpus.prompts import Prompt, PromptsLike, read_prompts
from attribution.discovery.overlap.rewordings import RewordingFinder
from attribution.discovery.overlap.wordwise import words_in
from attribution.models.entailment import EntailmentReader
from attribution.store.build import Build, StoredDocument
from attribution.store.home import Home, HomeLike

logger = logging.getLogger(__name__)

ANCHOR_WORDS = 4
"""A shorter item turns up by chance inside other text, so it must be a whole turn."""
ITEMS_AT_ONCE = 128
LEAST_SIMILARITY = 0.85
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


def overlap(
    benchmark: PromptsLike,
    *,
    similarity: float = LEAST_SIMILARITY,
    reader: str | None = None,
    home: HomeLike = None,
    runner: Runner | None = None,
) -> Overlap:
    """`similarity` is the least cosine at which a document's question counts as a rewording of an item's.

    A shared answer moves that, and so does `reader`, an entailment model or "none".
    """
    if not 0 < similarity <= 1:
        raise InputError("--similarity is a cosine. Give a number above 0, and at most 1.")
    items, build, runner = read_prompts(benchmark), Build.current(Home.at(home)), runner or Runner()
    with runner.progress("Looking for copies", None):
        copies = _verbatim(build, items)
    documents = {document.content_hash: document for document in build.documents(copies.values())}
    found = {number: _match(items[number], "verbatim", 1.0, documents[key]) for number, key in copies.items()}
    others = [number for number in range(len(items)) if number not in found]
    finder = RewordingFinder(build, _find_reader(reader) if others else None)
    with runner.progress("Looking for rewordings", len(others)) as advance:
        for start in range(0, len(others), ITEMS_AT_ONCE):
            chunk = others[start : start + ITEMS_AT_ONCE]
            for number, like in zip(chunk, finder.find([items[n] for n in chunk], similarity), strict=True):
                if like:
                    found[number] = _match(items[number], "reworded", like.cosine, like.document)
            advance(len(chunk))
    return Overlap(
        items=len(items),
        verbatim=len(copies),
        reworded=len(found) - len(copies),
        matches=[found[n] for n in sorted(found)],
    )


def _find_reader(name: str | None) -> EntailmentReader | None:
    """Only the default may be missing, as it is on a machine with no network."""
    try:
        return None if name == NO_READER else EntailmentReader(name or READER)
    except InputError:
        if name:
            raise
    logger.warning("%s cannot be fetched, so close calls rest on the embedder alone.", READER)
    return None


def _verbatim(build: Build, items: Sequence[Prompt]) -> dict[int, str]:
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


def _match(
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
