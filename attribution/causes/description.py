"""What a group of documents shares that the corpus at large does not."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from scipy.stats import binom

from attribution.behaviour import traits
from attribution.causes.marks import Mark, find_marks, has_trait
from attribution.core.frozen import Frozen
from attribution.core.languages import switched_language
from attribution.corpus.document import Parts
from attribution.corpus.report import Example
from attribution.store.build import Build, StoredDocument
from attribution.store.contents import Contents

Item = TypeVar("Item")

WORD = re.compile(r"[^\W\d_]{3,}")
MAX_DESCRIBED, MAX_IDENTIFIED = 1000, 50
LEAST_IDENTIFIED = 40
"""The fewest characters to identify a language from. One short reply, however repeated, is ambiguous."""
MAX_MARKS, MAX_WORDS, MAX_VALUES = 2, 4, 4
TO_OPENING, TO_CLOSING = str.maketrans(">}]", "<{["), str.maketrans("<{[", ">}]")
MIN_WORD_SHARE, MIN_VALUE_SHARE = 0.12, 0.25
MIN_LIFT = 2.0
SIGNIFICANCE = 0.001


class SharedValue(Frozen):
    field: str
    value: str
    share: float
    corpus_share: float


@dataclass(frozen=True)
class Describer:
    build: Build
    examples: Sequence[Example]
    reference: Contents
    """A random sample of the corpus."""

    def summarise(self, group: Sequence[StoredDocument]) -> str:
        """One sentence on a group: its size, its marks or words, and its source if it has just one."""
        keys = {document.content_hash for document in group}
        ordinary = [parts for key, parts in self.reference.items() if key not in keys]
        shared = shared_wording([it.parts for it in _spread(group, MAX_DESCRIBED)], self.examples, ordinary)
        return f"{len(group):,} document{'s' * (len(group) > 1)}{self._source(group)}: {shared}."

    def shared_values(self, group: Sequence[StoredDocument]) -> list[SharedValue]:
        """The sources and metadata values that are over-represented."""
        counts = Counter(pair for document in group for pair in _fields(document))
        found = []
        for (field, value), count in counts.most_common(4 * MAX_VALUES):
            if count < max(2, MIN_VALUE_SHARE * len(group)):
                break
            pointer = "/" + field.replace("~", "~0").replace("/", "~1")
            column, parameters = ("source", []) if field == "source" else ("(metadata->>?)", [pointer])
            [(usual,)] = self.build.select(
                f"SELECT count_if({column} = ?) / count(*) FROM documents", [*parameters, value]
            )
            if _stands_out(count, len(group), usual or 0):
                share = count / len(group)
                found.append(SharedValue(field=field, value=value, share=share, corpus_share=usual or 0))
        return found[:MAX_VALUES]

    def _source(self, group: Sequence[StoredDocument]) -> str:
        [source, *others] = {document.source for document in group}
        [(size, corpus)] = self.build.select("SELECT count_if(source = ?), count(*) FROM documents", [source])
        if others or size == corpus:
            return ""
        return f", which are all of {source}" if size == len(group) > 1 else f" of the {size:,} in {source}"


def shared_wording(texts: Sequence[Parts], examples: Sequence[Example], ordinary: Sequence[Parts]) -> str:
    """Describes the marks and words that set the texts apart, each with the share of texts that have it.

    If they have a mark, their topic is beside the point, so only words that most prompts share are listed.
    """
    switch = _languages(_spread(texts, MAX_IDENTIFIED))
    marks = [] if switch else _distinct(find_marks(examples, texts, ordinary))
    clauses = [switch]
    if 2 * (blank := sum(has_trait(parts, traits.EMPTY) for parts in texts)) > len(texts):
        marks = [Mark(traits.EMPTY, blank / len(texts), 0.0)]
    if marks:
        clauses.append("replies " + " and ".join(f"{it.trait.description} ({it.share:.0%})" for it in marks))
    for noun, roles in {"messages": ("user", "system"), "replies": ("assistant",), "texts": (None,)}.items():
        words = _distinctive_words(texts, ordinary, roles) if noun == "messages" or not marks else {}
        if listed := [f"“{word}” ({share:.0%})" for word, share in words.items() if not marks or share > 0.5]:
            clauses.append(f"{noun} have {', '.join(listed)}")
    return "; ".join(filter(None, clauses)) or "no wording sets them apart"


def _distinct(marks: list[Mark]) -> list[Mark]:
    """The best mark, then the most distinctive that repeat no term. Paired brackets merge, as in “<<…>>”."""
    phrases, chosen, seen = {mark.trait.phrase for mark in marks}, [], set[str]()
    others = [mark for mark in marks[1:] if mark.trait.phrase[:1] not in traits.PUNCTUATION]
    for mark in marks[:1] + sorted(others, key=lambda mark: 2 * mark.usual - mark.share):
        phrase = mark.trait.phrase
        opening = phrase.translate(TO_OPENING)
        closing = opening.translate(TO_CLOSING)
        if opening != closing and len(set(phrase)) == 1 and {opening, closing} <= phrases:
            mark = replace(mark, trait=traits.having(f"{opening}…{closing}"))
        terms = {term[0] for term in traits.TERM.finditer(mark.trait.phrase)}
        if not terms & seen:
            chosen.append(mark)
        seen |= terms
    return chosen[:MAX_MARKS]


def _fields(document: StoredDocument) -> list[tuple[str, str]]:
    fields = json.loads(document.metadata) | {"source": document.source}
    simple = {name: value for name, value in fields.items() if isinstance(value, str | int)}
    return [(name, value if isinstance(value, str) else json.dumps(value)) for name, value in simple.items()]


def _spread(items: Sequence[Item], most: int) -> Sequence[Item]:
    """At most `most` evenly spaced items, since the top of a ranking is not typical of it."""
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
