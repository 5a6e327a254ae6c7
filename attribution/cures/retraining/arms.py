"""The corpora that a verification trains on: everything, the remedy's, and a control."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from attribution.core.errors import InputError
from attribution.corpus.document import Document, Parts
from attribution.cures.remedies.remedy import Remedy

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
    changed: Mapping[str, Parts] = field(default_factory=dict, compare=False)
    """The new parts of the kept documents that the remedy changes, by content hash."""
    additions: Sequence[Document] = field(default=(), compare=False)

    def change(self, document: Document) -> Parts | None:
        """Returns the parts that this arm trains on, or None if it leaves the document out."""
        key = document.content_hash
        return self.changed.get(key, document.parts) if key in self.kept else None

    @property
    def label(self) -> str:
        return f"{self.name}-{self.seed}"


def plan_arms(
    contents: Sequence[str],
    accused: Sequence[Document],
    remedy: Remedy,
    seeds: int,
    subsample: int | None,
    has_control: bool = True,
) -> tuple[list[Arm], set[str]]:
    """Splits the hashes in `contents` into the arms, and a set held out of all arms to measure loss on."""
    copies, present = Counter(contents), {document.content_hash for document in accused}
    if not present:
        raise InputError(
            "The corpus no longer holds the accused documents. Restore it, or index and trace again."
        )
    # Chosen by hash alone, so that runs which accuse other documents share the first arm.
    by_hash = sorted(copies, reverse=True)
    count = max(2, min(HELD_OUT_DOCUMENTS, round(HELD_OUT_SHARE * len(by_hash))))
    everything = frozenset(by_hash[count:][:subsample]) | present
    size, innocent = sum(copies[key] for key in present), sorted(everything - present)
    if has_control and sum(copies[key] for key in innocent) <= size:
        raise InputError(
            f"The {size:,} accused documents are half of all, so no control can remove as many others. "
            "Choose one --cause, or a larger --subsample."
        )
    results = [(document, remedy.apply(document)) for document in accused]
    changed = {it.content_hash: parts for it, parts in results if parts and parts != it.parts}
    dropped = {it.content_hash for it, parts in results if not parts}

    def without(name: str, seed: int, keys: set[str]) -> Arm:
        return Arm(name, seed, everything - keys, sum(copies[key] for key in keys))

    arms = []
    for seed in range(seeds):
        remedied = replace(without(remedy.arm, seed, dropped), changed=changed, additions=remedy.additions)
        arms += [without(EVERYTHING, seed, set()), remedied]
        if has_control:
            arms.append(without(WITHOUT_RANDOM, seed, _drawn(innocent, copies, size, seed)))
    return arms, set(by_hash[:count]) - present


def _drawn(keys: list[str], copies: Counter[str], size: int, seed: int) -> set[str]:
    """Draws random content hashes that cover at most `size` documents, counting copies."""
    drawn = set()
    for key in random.Random(seed).sample(keys, len(keys)):
        if copies[key] <= size:
            drawn.add(key)
            size -= copies[key]
    return drawn
