"""Text as the pieces that are compared: tags, words, runs of white space, and symbols."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain

from attribution.tokenization.rendering import TAG

PIECE = re.compile(rf"{TAG.pattern}|\w+|\s+|.")
MOST_KEPT = 300
"""The most pieces of one sort that a fault keeps, since faults are stored with each run."""
LONGEST_QUOTED = 80


def pieces(text: str) -> list[str]:
    return PIECE.findall(text)


def piece_set(text: str) -> set[str]:
    """The distinct pieces, less the single space, which says nothing."""
    return set(pieces(text)) - {" "}


def words(text: str) -> list[str]:
    """The words outside tags."""
    return re.findall(r"\w+", TAG.sub(" ", text))


def folded_words(text: str) -> set[str]:
    return set(words(text.casefold()))


def counted(sets: Iterable[set[str]]) -> Counter[str]:
    """How many of the sets hold each piece."""
    return Counter(chain.from_iterable(sets))


def commonest(counts: Counter[str], among: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(among, key=lambda piece: (-counts[piece], piece))[:MOST_KEPT])


def tied_words(inside: list[set[str]], outside: list[set[str]]) -> set[str]:
    """Words in most `inside` replies and hardly any `outside`. Empty unless each has three or more."""
    if min(len(inside), len(outside)) < 3:
        return set()
    elsewhere = counted(outside)
    usual = (word for word, count in counted(inside).items() if count >= 0.6 * len(inside))
    return {word for word in usual if elsewhere[word] <= 0.1 * len(outside)}


def quoted(text: str) -> str:
    half = LONGEST_QUOTED // 2
    return repr(text if len(text) <= LONGEST_QUOTED else f"{text[:half]}…{text[-half:]}")
