"""The three corpora that a verification trains on. The remedy is tried in the second."""

import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from attribution.core.errors import InputError
from attribution.corpus.document import Document
from attribution.cures.remedies.drop import Drop
from attribution.cures.remedies.remedy import Remedy, Replacements

EVERYTHING, WITHOUT_RANDOM = "everything", "without-random"
HELD_OUT_DOCUMENTS = 40
HELD_OUT_SHARE = 0.04


@dataclass(frozen=True)
class Arm:
    name: str
    seed: int
    kept: frozenset[str]
    """Content hashes."""
    removed: int
    changed: frozenset[str] = frozenset()
    """Those of the kept that `remedy` is applied to."""
    remedy: Remedy = field(default_factory=Drop, compare=False)

    def change(self, document: Document) -> Replacements | None:
        """None if the arm leaves the document out."""
        if document.content_hash not in self.kept:
            return None
        return self.remedy.apply(document) if document.content_hash in self.changed else {}

    @property
    def label(self) -> str:
        return f"{self.name}-{self.seed}"


def plan_arms(
    documents: Iterable[Document], accused: set[str], seeds: int, subsample: int | None, remedy: Remedy
) -> tuple[list[Arm], set[str]]:
    """The arms, and the documents that all of them leave out so that loss can be measured on them."""
    copies = Counter(document.content_hash for document in documents)
    present = accused & copies.keys()
    if not present:
        raise InputError(
            "The corpus no longer holds the accused documents. Restore it, or index and trace again."
        )
    # Chosen by hash alone, so that runs which accuse other documents share the first arm.
    by_hash = sorted(copies, reverse=True)
    count = max(2, min(HELD_OUT_DOCUMENTS, round(HELD_OUT_SHARE * len(by_hash))))
    held_out = set(by_hash[:count]) - present
    everything = frozenset(by_hash[count:][:subsample]) | present
    size = sum(copies[key] for key in present)
    innocent = sorted(everything - present)
    arms = []
    for seed in range(seeds):
        drawn, removed = set(), 0
        for key in random.Random(seed).sample(innocent, len(innocent)):
            if removed + copies[key] <= size:
                drawn.add(key)
                removed += copies[key]
        arms += [
            Arm(EVERYTHING, seed, everything, 0),
            Arm(remedy.arm, seed, everything - present, size)
            if remedy.name == "drop"
            else Arm(remedy.arm, seed, everything, 0, frozenset(present), remedy),
            Arm(WITHOUT_RANDOM, seed, everything - drawn, removed),
        ]
    if sum(copies[key] for key in innocent) <= size:
        raise InputError(
            f"The {size:,} accused documents are half of all, so no control can remove as many others. "
            "Choose one --cause, or a larger --subsample."
        )
    return arms, held_out
