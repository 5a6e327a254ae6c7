"""Whether anything stands out in a ranking, and where the documents that do so end."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Levels = NDArray[np.float64]

LEADERS = 5
UNRELATED_SHARE = 0.2
CONFIDENT = 0.8
LOWEST_CUT, HIGHEST_CUT = 0.35, 0.7
"""Shares of the leading scores. Removal cures only when nearly complete, so the range reaches low."""
LARGEST_CORPUS = 10_000
"""Beyond this the best chance scores grow far more slowly than an exponential tail would have them."""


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


def cut_off(scores: Sequence[float]) -> float:
    """The lowest score to accuse: the one above the steepest fall."""
    ranked = np.sort(scores)[::-1]
    leading = ranked[:3].mean()
    if leading <= 0:
        return np.inf
    # A fall is measured across one step and across three, so that a lone straggler cannot hide it.
    logs = np.log(np.pad(ranked, (1, 2), mode="edge").clip(min=leading / 100))
    falls = logs[1:-2] - logs[2:-1] + logs[:-3] - logs[3:]
    allowed = (ranked >= LOWEST_CUT * leading) & (np.append(ranked[1:], 0) <= HIGHEST_CUT * leading)
    return float(ranked[np.where(allowed, falls, -np.inf).argmax()])
