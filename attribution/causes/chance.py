"""The gradient scores that chance gives, for `confidence` and for telling which documents push away."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from attribution.store.build import Build

Levels = NDArray[np.float64]

LEADERS = 5
UNRELATED_SHARE = 0.2
LARGEST_CORPUS = 10_000
"""Beyond this the best chance scores grow far more slowly than an exponential tail would have them."""


def levels_of(build: Build) -> Levels:
    stored = build.sketches
    codes, scales = stored.take(np.flatnonzero(stored.first_containing(pa.array(build.reference_keys))))
    return chance_levels(codes * scales[:, None], build.manifest.counts.documents)


def pushing_away(gradient_scores: Mapping[str, float], chance: Levels) -> list[str]:
    """The documents whose scores are negative beyond chance, the lowest first."""
    against = [key for key, score in gradient_scores.items() if score < -np.median(chance)]
    return sorted(against, key=gradient_scores.__getitem__)


def chance_levels(unrelated: NDArray[np.float32], documents: int) -> Levels:
    """For each unrelated query, the mean of the best `LEADERS` scores that chance would give it.

    The queries are the reference documents' sketches. Their real best scores would not do, since most have
    true relatives in the corpus, so each one's ordinary scores are extended by an exponential tail.
    """
    scores = (unrelated @ unrelated.T)[~np.eye(len(unrelated), dtype=bool)].reshape(len(unrelated), -1)
    if not scores.size:
        return np.zeros(1)
    centres = np.median(scores, axis=1)
    tails = np.median(np.abs(scores - centres[:, None]), axis=1) / np.log(2)
    # Where one kind of document fills the corpus, its own members are related to nearly everything.
    tails = tails[np.argsort(np.abs(centres))[: max(1, round(len(tails) * UNRELATED_SHARE))]]
    return tails * (np.log(np.clip(documents, 2 * LEADERS, LARGEST_CORPUS) / (2 * LEADERS)) + 1)


def confidence(gradient_scores: Sequence[float], chance: Levels) -> float:
    """The share of unrelated queries whose leaders these outscore."""
    return float((np.mean(sorted(gradient_scores)[-LEADERS:]) > chance).mean()) if gradient_scores else 0.0
