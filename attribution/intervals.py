"""95% intervals."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from attribution.corpus.document import Frozen


class Estimate(Frozen):
    value: float
    low: float | None
    """None where one observation gives no interval."""
    high: float | None


def mean(values: Sequence[float]) -> Estimate:
    """By Student's t."""
    value = float(np.mean(values))
    if len(values) < 2:
        return Estimate(value=value, low=None, high=None)
    margin = float(stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / len(values) ** 0.5)
    return Estimate(value=value, low=value - margin, high=value + margin)


def share(hits: int, count: int) -> Estimate:
    """By Wilson's score."""
    interval = stats.binomtest(hits, count).proportion_ci(method="wilson")
    return Estimate(value=hits / count, low=interval.low, high=interval.high)
