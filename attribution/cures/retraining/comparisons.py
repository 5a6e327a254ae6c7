"""Comparisons between models that answered the same prompts. The prompt is the independent unit.

Each array holds, for every prompt, the share of a model's replies that show the behaviour.
"""

from fractions import Fraction
from math import lcm

import numpy as np
from numpy.typing import NDArray

from attribution.core import intervals
from attribution.core.intervals import Estimate

Shares = NDArray[np.float64]
RATIOS = np.linspace(0, 1, 1001)


def reply_rate(shares: Shares) -> Estimate:
    """By Wilson's score over prompts, which holds even if all replies to one prompt are alike."""
    return intervals.share(float(shares.sum()), len(shares))


def paired_p_value(lower: Shares, higher: Shares) -> float:
    """The exact one-sided sign-flip test: the chance of such a gap if each prompt's pair could be swapped."""
    gaps = [Fraction(gap).limit_denominator(10**4) for gap in (higher - lower).tolist()]
    scale = lcm(*(gap.denominator for gap in gaps))
    steps = [int(gap * scale) for gap in gaps]
    # The distribution of the sum of the gaps that point upwards.
    chances = np.ones(1)
    for step in filter(None, map(abs, steps)):
        chances = (np.pad(chances, (0, step)) + np.pad(chances, (step, 0))) / 2
    return min(1.0, float(chances[sum(step for step in steps if step > 0) :].sum()))


def remaining_share(without: Shares, everything: Shares, base: Shares) -> Estimate | None:
    """`(without - base) / (everything - base)` within 0 to 1, or None if training adds nothing.

    As in Fieller's method, the 95% interval holds each ratio `r` for which that of
    `without - r * everything - (1 - r) * base` holds zero. Its margins are combined from the three Wilson
    intervals as in Newcombe's, so a rate of zero keeps its doubt. No credit is taken for the pairing.
    """
    rates = [reply_rate(shares) for shares in (without, everything, base)]
    values, lows, highs = np.array([[rate.value, rate.low, rate.high] for rate in rates], dtype=float).T
    if values[1] <= values[2]:
        return None
    value = float(np.clip((values[0] - values[2]) / (values[1] - values[2]), 0, 1))
    weights = np.stack([np.ones_like(RATIOS), -RATIOS, RATIOS - 1], axis=1)
    to_ends = np.stack([weights * (lows - values), weights * (highs - values)])
    below, above = (np.linalg.norm(margins, axis=1) for margins in (to_ends.min(axis=0), to_ends.max(axis=0)))
    contrasts = weights @ values
    plausible = [value, *RATIOS[(contrasts - below <= 0) & (contrasts + above >= 0)].tolist()]
    return Estimate(value=value, low=min(plausible), high=max(plausible))
