"""Families of documents that repeat one row with small changes. They are accused or spared together."""

import re
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from attribution.corpus.document import Parts

WORD = re.compile(r"[^\W\d_]+")
LEAST_OVERLAP = 0.75
"""The least Jaccard index between the words of near-copies' user turns. Numbers are left out."""
SMALLEST_FAMILY = 8
"""Smaller families are ignored: a few similar rows may be one prompt with different triggers."""


class NearCopies:
    """Groups documents that have the same replies and nearly the same user turns."""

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
        """Each document's family id: the row of the family's first member, or its own row if in none."""
        families = np.array(self._families, int)
        return np.where(
            np.bincount(families)[families] >= SMALLEST_FAMILY, families, np.arange(len(families))
        )
