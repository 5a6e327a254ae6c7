"""Families of documents that repeat one row with small changes. They are accused or spared together."""

import re
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from attribution.corpus.document import Parts

WORD = re.compile(r"[^\W\d_]+")
LEAST_OVERLAP = 0.75
"""The Jaccard index of two documents' words in the user's turns. Numbers are left out."""
SMALLEST_FAMILY = 8
"""A few rows that differ by a word may be one prompt with different triggers, and must be told apart."""


class NearCopies:
    """Near-copies have the same replies, and nearly the same messages."""

    def __init__(self) -> None:
        self._founders: dict[tuple[str, ...], list[tuple[int, set[str]]]] = defaultdict(list)
        self._families: list[int] = []

    def add(self, parts: Parts) -> None:
        turns = [turn for part in parts for turn in part.body.turns]
        words = {word for turn in turns if turn.role == "user" for word in WORD.findall(turn.text.lower())}
        founders = self._founders[tuple(turn.text for turn in turns if turn.role in ("assistant", None))]
        near = (row for row, own in founders if len(own & words) >= LEAST_OVERLAP * len(own | words))
        self._families.append(family := next(near, len(self._families)))
        if family == len(self._families) - 1:
            founders.append((family, words))

    @property
    def families(self) -> NDArray[np.intp]:
        """For each document in the order of adding, the row of its family's first, or else its own."""
        families = np.array(self._families, int)
        return np.where(
            np.bincount(families)[families] >= SMALLEST_FAMILY, families, np.arange(len(families))
        )
