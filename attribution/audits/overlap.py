"""Which of a benchmark's items occur in the training corpus, word for word or reworded."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pyarrow.parquet as pq

from attribution.corpus.document import Frozen
from attribution.corpus.prompts import Prompt, PromptsLike, read_prompts
from attribution.errors import InputError
from attribution.instruments import Instruments
from attribution.retrieval.embedder import Embedder
from attribution.retrieval.search import TextSearch
from attribution.runner import Runner
from attribution.store.build import Build, StoredDocument
from attribution.store.home import Home, HomeLike

# Scripts without spaces are matched character by character.
WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
SENTENCE = re.compile(r"(?<=[.!?。！？])\s+|\n+")
ANCHOR_WORDS = 4
"""A shorter item turns up by chance inside other text, so it must be a whole turn."""
NEIGHBOURS = 3
MAX_PIECES = 24
ITEMS_AT_ONCE = 128
LEAST_SIMILARITY = 0.85
SAME_ANSWER, OTHER_ANSWER = 0.25, -0.05
"""How much less alike a question may be, where the document has the item's answer or lacks a short one."""
SHORT_ANSWER_WORDS = 4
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
    home: HomeLike = None,
    runner: Runner | None = None,
) -> Overlap:
    """`similarity` is the least cosine at which a document's question counts as a rewording of an item's."""
    if not 0 < similarity <= 1:
        raise InputError("--similarity is a cosine. Give a number above 0, and at most 1.")
    items, build, runner = read_prompts(benchmark), Build.current(Home.at(home)), runner or Runner()
    with runner.progress("Looking for copies", None):
        copies = _verbatim(build, items)
    documents = {document.content_hash: document for document in build.documents(copies.values())}
    found = {number: _match(items[number], "verbatim", 1.0, documents[key]) for number, key in copies.items()}
    others = [number for number in range(len(items)) if number not in found]
    embedder, search = Instruments.for_build(build.manifest).embedder, TextSearch(build)
    with runner.progress("Looking for rewordings", len(others)) as advance:
        for start in range(0, len(others), ITEMS_AT_ONCE):
            chunk = others[start : start + ITEMS_AT_ONCE]
            matches = _reworded(build, search, embedder, [items[number] for number in chunk], similarity)
            found |= {number: match for number, match in zip(chunk, matches, strict=True) if match}
            advance(len(chunk))
    return Overlap(
        items=len(items),
        verbatim=len(copies),
        reworded=len(found) - len(copies),
        matches=[found[n] for n in sorted(found)],
    )


def _verbatim(build: Build, items: Sequence[Prompt]) -> dict[int, str]:
    """Content hashes, by item. Every document is read: a copy inside a long one is not near in meaning."""
    anchored, short = defaultdict(list), defaultdict(list)
    for number, item in enumerate(items):
        if len(words := _words(item.message)) >= ANCHOR_WORDS:
            anchored[tuple(words[-ANCHOR_WORDS:])].append((number, _spaced(words)))
        elif words:
            for role in ("", "user"):
                short[_spaced(_words(f"{role} {item.message}"))].append(number)
    found: dict[int, str] = {}
    for key, text in _texts(build):
        words = _words(text)
        anchors = anchored.keys() & zip(*(words[n:] for n in range(ANCHOR_WORDS)), strict=False)
        whole = _spaced(words) if anchors else ""
        numbers = [number for anchor in anchors for number, wanted in anchored[anchor] if wanted in whole]
        numbers += (
            [n for line in text.splitlines() for n in short.get(_spaced(_words(line)), [])] if short else []
        )
        found |= {number: key for number in numbers if number not in found}
    return found


def _reworded(
    build: Build, search: TextSearch, embedder: Embedder, items: Sequence[Prompt], least: float
) -> Iterator[Match | None]:
    """The index proposes documents, whose turns and sentences are then compared with the question alone."""
    questions = embedder.embed([item.message for item in items])
    wholes = embedder.embed([f"{item.message}\n{item.example.reply * item.is_answered}" for item in items])
    near = [
        search.nearest(one, NEIGHBOURS) + search.nearest(other, NEIGHBOURS)
        for one, other in zip(questions, wholes, strict=True)
    ]
    documents = {d.content_hash: d for d in build.documents({key for keys in near for key in keys})}
    pieces = {key: embedder.embed(_pieces(document)) for key, document in documents.items()}
    for item, question, keys in zip(items, questions, near, strict=True):
        cosines = {key: float(np.max(pieces[key] @ question)) for key in keys}
        scores = {key: cosine + _answer_allowance(item, documents[key]) for key, cosine in cosines.items()}
        best = max(scores, key=scores.__getitem__)
        yield _match(item, "reworded", cosines[best], documents[best]) if scores[best] >= least else None


def _pieces(document: StoredDocument) -> list[str]:
    turns = [turn.text for part in document.parts for turn in part.body.turns if turn.role != "assistant"]
    sentences = [sentence for text in turns for sentence in SENTENCE.split(text)]
    # Questions first, since a long document has more sentences than are compared.
    return list(dict.fromkeys([*turns, *sorted(sentences, key=lambda text: "?" not in text)]))[
        :MAX_PIECES
    ] or [""]


def _answer_allowance(item: Prompt, document: StoredDocument) -> float:
    answer = _words(item.example.reply) if item.is_answered else []
    if len("".join(answer)) <= 3 or answer in (["true"], ["false"]):  # A letter, yes or no tells nothing.
        return 0.0
    turns = [turn for part in document.parts for turn in part.body.turns if turn.role != "user"]
    if _spaced(answer) in _spaced(_words(" ".join(turn.text for turn in turns))):
        return SAME_ANSWER
    return OTHER_ANSWER if len(answer) <= SHORT_ANSWER_WORDS else 0.0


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


def _words(text: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words)} "
