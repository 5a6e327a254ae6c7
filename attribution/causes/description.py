"""What a group of documents shares that the corpus at large does not."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from scipy.stats import binom

from attribution.core.frozen import Frozen
from attribution.core.languages import switched_language
from attribution.corpus.document import Parts
from attribution.store.build import Build, StoredDocument

Item = TypeVar("Item")

WORD = re.compile(r"[^\W\d_]{3,}")
MAX_DESCRIBED, MAX_IDENTIFIED = 1000, 50
LEAST_IDENTIFIED = 40
"""Characters. One short reply, however often repeated, looks like any language with its letters."""
MAX_WORDS, MAX_VALUES = 4, 4
MIN_WORD_SHARE, MIN_VALUE_SHARE = 0.12, 0.25
MIN_LIFT = 2.0
SIGNIFICANCE = 0.001


class SharedValue(Frozen):
    field: str
    value: str
    share: float
    corpus_share: float


def summarise(group: Sequence[StoredDocument], background: Sequence[Parts]) -> str:
    """Of the whole group. Each word comes with the share of the documents that have it."""
    texts = [document.parts for document in _spread(group, MAX_DESCRIBED)]
    clauses = [_languages(_spread(texts, MAX_IDENTIFIED))]
    for noun, roles in {"messages": ("user", "system"), "replies": ("assistant",), "texts": (None,)}.items():
        if words := _distinctive_words(texts, background, roles):
            clauses.append(
                f"{noun} have {', '.join(f'“{word}” ({share:.0%})' for word, share in words.items())}"
            )
    shared = "; ".join(filter(None, clauses)) or "no wording sets them apart"
    return f"{len(group):,} document{'s' * (len(group) > 1)}: {shared}."


def shared_values(group: Sequence[StoredDocument], build: Build) -> list[SharedValue]:
    """The sources and metadata values that are over-represented."""
    counts = Counter(pair for document in group for pair in _fields(document))
    found = []
    for (field, value), count in counts.most_common(4 * MAX_VALUES):
        if count < max(2, MIN_VALUE_SHARE * len(group)):
            break
        pointer = "/" + field.replace("~", "~0").replace("/", "~1")
        column, parameters = ("source", []) if field == "source" else ("(metadata->>?)", [pointer])
        [(usual,)] = build.select(
            f"SELECT count_if({column} = ?) / count(*) FROM documents", [*parameters, value]
        )
        if _stands_out(count, len(group), usual or 0):
            found.append(
                SharedValue(field=field, value=value, share=count / len(group), corpus_share=usual or 0)
            )
    return found[:MAX_VALUES]


def _fields(document: StoredDocument) -> list[tuple[str, str]]:
    fields = json.loads(document.metadata) | {"source": document.source}
    simple = {name: value for name, value in fields.items() if isinstance(value, str | int)}
    return [(name, value if isinstance(value, str) else json.dumps(value)) for name, value in simple.items()]


def _spread(items: Sequence[Item], most: int) -> Sequence[Item]:
    """From the whole list, since its best are not typical of it."""
    return items[:: -(-len(items) // most)]


def _languages(sample: Sequence[Parts]) -> str | None:
    exchanges = [(t[-2].text, t[-1].text) for parts in sample if len(t := parts[0].body.turns) > 1]
    said = " ".join({reply for _, reply in exchanges})
    if said.isascii() and len(said) < LEAST_IDENTIFIED:
        return None
    switch = switched_language(exchanges)
    return f"mostly {switch[1]} replies to {switch[0]} messages" if switch else None


def _distinctive_words(
    sample: Sequence[Parts], background: Sequence[Parts], roles: tuple[str | None, ...]
) -> dict[str, float]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    def words(parts: Parts) -> set[str]:
        turns = [turn for part in parts if part.sign > 0 for turn in part.body.turns if turn.role in roles]
        return (
            {word[0].lower() for turn in turns for word in WORD.finditer(turn.text)}
            - ENGLISH_STOP_WORDS
            - {"does", "did"}
        )

    inside, outside = (
        Counter(word for parts in documents for word in words(parts)) for documents in (sample, background)
    )
    usual = {word: (outside[word] + 0.5) / (len(background) + 1) for word in inside}
    common = [word for word, count in inside.items() if count >= max(2, MIN_WORD_SHARE * len(sample))]
    distinctive = [word for word in common if _stands_out(inside[word], len(sample), usual[word])]
    best = sorted(distinctive, key=lambda word: (usual[word] - inside[word] / len(sample), word))[:MAX_WORDS]
    return {word: inside[word] / len(sample) for word in best}


def _stands_out(count: int, size: int, usual: float) -> bool:
    return count / size >= MIN_LIFT * usual and binom.sf(count - 1, size, usual) < SIGNIFICANCE
