"""A build's documents by the very words and symbols in them, which embeddings blur."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from attribution.store.build import Build

TERM = re.compile(r"\w{3,}|[^\w\s]{2,}|[^\w\s]")
MAX_TERMS = 12
MAX_FRAGMENTS, FRAGMENT_LENGTHS, LEAST_RATIO = 24, (1, 2, 3), 2
CHARACTERS = 2000
"""Of each text that terms are taken from."""


def distinctive_terms(texts: Sequence[str], background: Sequence[str]) -> dict[str, float]:
    """Terms that recur in the texts and are rare elsewhere, each weighed by the log of that ratio."""
    counts = Counter(term for text in texts for term in dict.fromkeys(TERM.findall(text[:CHARACTERS])))
    weights, gains = {}, {}
    for term, count in counts.most_common(20 * MAX_TERMS):
        share, usual = (
            count / len(texts),
            (sum(term in text for text in background) + 0.5) / (len(background) + 1),
        )
        if count >= min(2, len(texts)) and share > usual:
            weights[term] = math.log(share / usual)
            gains[term] = share * weights[term]
    return {term: weights[term] for term in sorted(gains, key=lambda term: -gains[term])[:MAX_TERMS]}


def distinctive_fragments(texts: Sequence[str], *backgrounds: Sequence[str]) -> dict[str, float]:
    """Runs of a few characters that recur in the texts and are rare in each background, weighed as terms are.

    They find a form, such as a script or a kind of markup, in documents that share no word with the texts.
    """
    counts = Counter(fragment for text in texts for fragment in _fragments(text[:CHARACTERS]))
    weights, gains = {}, {}
    for fragment, count in counts.most_common(20 * MAX_FRAGMENTS):
        usual = max((sum(fragment in text for text in it) + 0.5) / (len(it) + 1) for it in backgrounds if it)
        if count > 1 and (share := count / len(texts)) > LEAST_RATIO * usual:
            weights[fragment] = math.log(share / usual)
            gains[fragment] = share * weights[fragment]
    chosen: list[str] = []
    for fragment in sorted(gains, key=lambda it: (-gains[it], len(it))):
        if not any(other in fragment for other in chosen):
            chosen.append(fragment)
    return {fragment: weights[fragment] for fragment in chosen[:MAX_FRAGMENTS]}


def _fragments(text: str) -> list[str]:
    runs = (text[start : start + length] for length in FRAGMENT_LENGTHS for start in range(len(text)))
    return list(dict.fromkeys(runs))


def containing(build: Build, terms: dict[str, float], count: int, only: pa.ChunkedArray | None) -> list[str]:
    """The documents whose terms weigh most, best first. `only` narrows them to some content hashes."""
    if not terms:
        return []
    weight = " + ".join(["contains(text, ?)::INTEGER * ?"] * len(terms))
    narrowed = "" if only is None else "WHERE content_hash IN (SELECT unnest(?))"
    rows = build.select(
        f"""SELECT DISTINCT content_hash, weight
        FROM (SELECT content_hash, {weight} AS weight FROM documents {narrowed})
        WHERE weight > 0 ORDER BY weight DESC, content_hash LIMIT ?""",
        [
            *(value for term in terms.items() for value in term),
            *([] if only is None else [only.to_pylist()]),
            count,
        ],
    )
    return [key for key, _ in rows]
