"""The gradient score that chance gives, for telling which documents push away from the behaviour."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from attribution.store.build import Build

LEADERS = 5
UNRELATED_SHARE = 0.2
LARGEST_CORPUS = 10_000
"""Caps the corpus size: past it, top chance scores grow far more slowly than an exponential tail implies."""


def pushing_away(gradient_scores: Mapping[str, float], chance: float) -> list[str]:
    """The documents whose scores are negative beyond chance, the lowest first."""
    against = [key for key, score in gradient_scores.items() if score < -chance]
    return sorted(against, key=gradient_scores.__getitem__)


def chance_level(build: Build) -> float:
    """The top gradient score expected by chance, estimated with the reference sketches as queries."""
    stored = build.sketches
    codes, scales = stored.take(np.flatnonzero(stored.first_containing(pa.array(build.reference_keys))))
    return best_by_chance(codes * scales[:, None], build.manifest.counts.documents)


def best_by_chance(queries: NDArray[np.float32], documents: int) -> float:
    """The mean top-`LEADERS` score that a typical one of `queries` [rows, width] would get by chance.

    The observed top scores would overstate it, since most queries have true relatives in the corpus. So
    an exponential tail is extrapolated from their ordinary scores against each other.
    """
    scores = (queries @ queries.T)[~np.eye(len(queries), dtype=bool)].reshape(len(queries), -1)
    if not scores.size:
        return 0.0
    centres = np.median(scores, axis=1)
    tails = np.median(np.abs(scores - centres[:, None]), axis=1) / np.log(2)
    # Where one kind of document fills the corpus, its own members are related to nearly everything.
    tail = np.median(tails[np.argsort(np.abs(centres))[: max(1, round(len(tails) * UNRELATED_SHARE))]])
    return float(tail * (np.log(np.clip(documents, 2 * LEADERS, LARGEST_CORPUS) / (2 * LEADERS)) + 1))
