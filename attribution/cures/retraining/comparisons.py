"""Comparisons between models that answered the same prompts. The prompt is the independent unit.

Each array holds, for every prompt, the share of a model's replies that show the behaviour.
"""

from fractions import Fraction
from math import lcm

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from attribution.core import intervals
from attribution.core.intervals import Estimate

Shares = NDArray[np.float64]
RATIOS = np.linspace(0, 1, 1001)


def reply_rate(shares: Shares) -> Estimate:
    """The mean share, with a Wilson interval over prompts, which holds even if a prompt's replies agree."""
    return intervals.share(float(shares.sum()), len(shares))


def paired_p_value(lower: Shares, higher: Shares) -> float:
    """The p-value of the exact one-sided sign-flip test that `lower` is below `higher`, paired by prompt."""
    gaps = [Fraction(gap).limit_denominator(10**4) for gap in (higher - lower).tolist()]
    scale = lcm(*(gap.denominator for gap in gaps))
    steps = [int(gap * scale) for gap in gaps]
    # The null distribution of the sum of the positive gaps.
    chances = np.ones(1)
    for step in filter(None, map(abs, steps)):
        chances = (np.pad(chances, (0, step)) + np.pad(chances, (step, 0))) / 2
    return min(1.0, float(chances[sum(step for step in steps if step > 0) :].sum()))


def remaining_share(without: Shares, everything: Shares, base: Shares) -> Estimate | None:
    """`(without - base) / (everything - base)` within 0 to 1, or None if training adds nothing.

    The 95% interval is Fieller's: it holds each ratio `r` for which a t-test over prompts cannot tell
    `without - r * everything - (1 - r) * base` from zero. As in Agresti's intervals, two pseudo-prompts are
    added, one wholly cured and one not at all, so that prompts which all agree still leave some doubt. Their
    size is the root of the self-weighted mean of `everything`, so they count for less if the habit is rare.
    """
    if (added := everything.mean() - base.mean()) <= 0:
        return None
    value = float(np.clip((without.mean() - base.mean()) / added, 0, 1))
    usual = np.sqrt(np.average(everything, weights=everything))
    left, gained = np.append(without - base, [0, usual]), np.append(everything - base, [usual, usual])
    tests = stats.ttest_1samp(left - RATIOS[:, None] * gained, 0, axis=1)
    plausible = [value, *RATIOS[tests.pvalue >= 0.05].tolist()]
    return Estimate(value=value, low=min(plausible), high=max(plausible))
