"""Searches a build's documents for exact words and symbols, which embeddings blur."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from attribution.store.build import Build

TERM = re.compile(r"\w{3,}|[^\w\s]{2,}|[^\w\s]")
MAX_TERMS = 12
CHARACTERS = 2000
"""Terms are taken from this many characters at the start of each text."""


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


def containing(build: Build, terms: dict[str, float], count: int, only: pa.ChunkedArray | None) -> list[str]:
    """Content hashes, ranked by the summed weight of the terms in each document. `only` limits the search."""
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
