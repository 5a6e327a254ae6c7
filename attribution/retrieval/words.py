"""A build's documents by the very words and symbols in them, which embeddings blur."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import pyarrow as pa

from attribution.store.build import Build

TERM = re.compile(r"\w{3,}|[^\w\s]{2,}|[^\w\s]")
MAX_TERMS = 12
MAX_FRAGMENTS, FRAGMENT_LENGTHS, LEAST_RATIO = 24, (1, 2, 3), 2
CHARACTERS = 2000
"""Of each text that terms are taken from."""


def distinctive_terms(texts: Sequence[str], background: Sequence[str]) -> dict[str, float]:
    """Terms that recur in the texts and are rare elsewhere, each weighed by the log of that ratio."""
    found = _overrepresented([TERM.findall(text[:CHARACTERS]) for text in texts], [background], MAX_TERMS)
    return dict(islice(found.items(), MAX_TERMS))


def distinctive_fragments(texts: Sequence[str], *backgrounds: Sequence[str]) -> dict[str, float]:
    """Runs of a few characters that recur in the texts and are rare in each background, weighed as terms are.

    They find a form, such as a script or a kind of markup, in documents that share no word with the texts.
    """
    found = _overrepresented([_fragments(text[:CHARACTERS]) for text in texts], backgrounds, MAX_FRAGMENTS)
    chosen: dict[str, float] = {}
    for fragment, weight in found.items():
        if weight > math.log(LEAST_RATIO) and not any(other in fragment for other in chosen):
            chosen[fragment] = weight
    return dict(islice(chosen.items(), MAX_FRAGMENTS))


def _overrepresented(
    texts: Sequence[list[str]], backgrounds: Sequence[Sequence[str]], wanted: int
) -> dict[str, float]:
    """Each string's log ratio of shares, in order of that times its share of the texts."""
    counts, weights = Counter(string for text in texts for string in dict.fromkeys(text)), {}
    for string, count in counts.most_common(20 * wanted):
        shares = [(sum(string in text for text in it) + 0.5) / (len(it) + 1) for it in backgrounds if it]
        if count >= min(2, len(texts)) and (ratio := count / len(texts) / max(shares, default=0.5)) > 1:
            weights[string] = math.log(ratio)
    return dict(sorted(weights.items(), key=lambda item: -counts[item[0]] * item[1]))


def _fragments(text: str) -> list[str]:
    """The shortest first."""
    return [text[start : start + length] for length in FRAGMENT_LENGTHS for start in range(len(text))]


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
