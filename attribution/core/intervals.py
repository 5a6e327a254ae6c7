"""95% intervals."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from attribution.core.frozen import Frozen


class Estimate(Frozen):
    value: float
    low: float | None
    """None where one observation gives no interval."""
    high: float | None

    def columns(self, name: str) -> dict[str, float | None]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def __str__(self) -> str:
        return f"{self.value:.2f}" + ("" if self.low is None else f" ({self.low:.2f} to {self.high:.2f})")


def mean(values: Sequence[float], most: float = np.inf) -> Estimate:
    """By Student's t. The interval ends at `most`, the highest value that is possible."""
    value = float(np.mean(values))
    if len(values) < 2:
        return Estimate(value=value, low=None, high=None)
    margin = float(stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / len(values) ** 0.5)
    return Estimate(value=value, low=value - margin, high=min(most, value + margin))


def share(hits: float, count: int) -> Estimate:
    """By Wilson's score. `hits` may be a sum of chances."""
    value, pull = hits / count, stats.norm.ppf(0.975) ** 2 / count
    margin = (pull * value * (1 - value) + pull**2 / 4) ** 0.5
    low, high = ((value + pull / 2 + side * margin) / (1 + pull) for side in (-1, 1))
    return Estimate(value=value, low=max(0, min(low, value)), high=min(1, max(high, value)))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Of two independent shares, by Newcombe's method."""
    assert (
        first.low is not None
        and first.high is not None
        and second.low is not None
        and second.high is not None
    )
    value = first.value - second.value
    below = np.hypot(first.value - first.low, second.high - second.value)
    above = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value=value, low=value - below, high=value + above)
