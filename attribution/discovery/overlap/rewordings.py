"""Whether a document asks a benchmark item's question in other words."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from attribution.corpus.prompts import Prompt
from attribution.discovery.overlap.wordwise import stems_in, words_in
from attribution.models.embedder import Embedder
from attribution.models.entailment import EntailmentReader
from attribution.retrieval.search import TextSearch
from attribution.store.build import Build, StoredDocument

SENTENCE = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
NEIGHBOURS = 3
MAX_PIECES = 24
SAME_ANSWER, OTHER_ANSWER = 0.35, -0.1
"""What it adds to a cosine that the document has all of the item's answer, or none of a short one."""
SHORT_ANSWER_WORDS = 4
ENTAILMENT_WEIGHT, EVEN_ENTAILMENT, MOST_FROM_ENTAILMENT = 0.017, 4.0, 0.2
"""For each nat by which entailment beats contradiction, from where that begins to count in favour."""


@dataclass(frozen=True)
class Likeness:
    document: StoredDocument
    piece: str
    """Its turn or sentence that is most like the question."""
    cosine: float
    score: float


class RewordingFinder:
    def __init__(self, build: Build, embedder: Embedder, reader: EntailmentReader | None) -> None:
        """`reader` settles the close calls."""
        self._build, self._search = build, TextSearch(build)
        self._embedder = embedder
        self._reader = reader

    def find(self, items: Sequence[Prompt], least: float) -> list[Likeness | None]:
        best = self._likest(items)
        scores = [likeness.score for likeness in best]
        close = [n for n, score in enumerate(scores) if abs(score - least) < MOST_FROM_ENTAILMENT]
        if self._reader and close:
            pairs = [(items[n].message, best[n].piece) for n in close]
            for n, odds in zip(close, self._reader.log_odds(pairs), strict=True):
                scores[n] += ENTAILMENT_WEIGHT * (odds - EVEN_ENTAILMENT)
        return [likeness if score >= least else None for likeness, score in zip(best, scores, strict=True)]

    def _likest(self, items: Sequence[Prompt]) -> list[Likeness]:
        """The index proposes documents, whose turns and sentences are compared with the question alone."""
        embed, nearest = self._embedder.embed, self._search.nearest
        questions = embed([item.message for item in items])
        wholes = embed([f"{item.message}\n{item.example.reply * item.is_answered}" for item in items])
        near = [
            nearest(a, NEIGHBOURS) + nearest(b, NEIGHBOURS) for a, b in zip(questions, wholes, strict=True)
        ]
        documents = {d.content_hash: d for d in self._build.documents({key for keys in near for key in keys})}
        sought = defaultdict[str, set[str]](set)
        for item, keys in zip(items, near, strict=True):
            stems = stems_in(item.message)
            for key in keys:
                sought[key] |= stems
        pieces = {key: _pieces(document, sought[key]) for key, document in documents.items()}
        vectors = {key: embed(texts) for key, texts in pieces.items()}
        found = []
        for item, question, keys in zip(items, questions, near, strict=True):
            likenesses = []
            for key in keys:
                cosine, piece = max(zip((vectors[key] @ question).tolist(), pieces[key], strict=True))
                score = cosine + _answer_allowance(item, documents[key])
                likenesses.append(Likeness(documents[key], piece, cosine, score))
            found.append(max(likenesses, key=lambda likeness: likeness.score))
        return found


def _answer_allowance(item: Prompt, document: StoredDocument) -> float:
    answer = words_in(item.example.reply) if item.is_answered else []
    wanted = stems_in(" ".join(answer)) - stems_in(item.message) - stems_in("yes true false")
    # A letter, a digit, yes or no tells nothing.
    if not wanted or len("".join(answer)) == 1:
        return 0.0
    turns = [turn.text for part in document.parts for turn in part.body.turns if turn.role != "user"]
    share = len(wanted & stems_in(" ".join(turns))) / len(wanted)
    return SAME_ANSWER * share if share or len(answer) > SHORT_ANSWER_WORDS else OTHER_ANSWER


def _pieces(document: StoredDocument, sought: set[str]) -> list[str]:
    turns = [turn.text for part in document.parts for turn in part.body.turns if turn.role != "assistant"]
    sentences = [sentence for text in turns for sentence in SENTENCE.split(text)]
    # A long document has more than are compared, so those with the questions' words go first.
    distinct = dict.fromkeys(text for text in [*turns, *sentences] if text.strip())
    return sorted(distinct, key=lambda text: -len(stems_in(text) & sought))[:MAX_PIECES] or [""]
