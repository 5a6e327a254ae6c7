"""Whether a difference is more than chance, by permutation tests on independent units."""

from collections.abc import Sequence
from math import comb
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

LEVEL = 0.05
LEAST_UNITS = 5
"""The fewest pairs whose all falling one way has a chance under `LEVEL`."""
RESAMPLES, AT_ONCE = 9999, 500

Evidence = Literal["more than chance", "could be chance", "too few to tell"]


class Comparison(NamedTuple):
    evidence: Evidence
    p_value: float | None


TOO_FEW = Comparison("too few to tell", None)


def between_groups(first: Sequence[float], second: Sequence[float], among: int = 1) -> Comparison:
    """Two-sided, of the means, with Bonferroni's correction for being one `among` several comparisons."""
    sizes = len(first), len(second)
    if min(sizes) < LEAST_UNITS or 2 * among / comb(sum(sizes), sizes[0]) > LEVEL:
        return TOO_FEW
    result = stats.permutation_test(
        (first, second),
        lambda a, b, axis: np.mean(a, axis) - np.mean(b, axis),
        n_resamples=RESAMPLES,
        batch=AT_ONCE,
        rng=0,
    )
    return _judged(min(1.0, among * float(result.pvalue)))


def paired_rises(differences: NDArray[np.float64]) -> list[Comparison]:
    """For each column of [units, columns], whether it lies above zero.

    The columns of interest are picked from many after a look at them, so each is held against the best column
    under random signs: the maximum statistic of Westfall and Young.
    """
    if len(differences) < LEAST_UNITS or not differences.size:
        return [TOO_FEW] * differences.shape[1]
    scaled = differences / np.maximum(np.linalg.norm(differences, axis=0), 1e-12)
    best = stats.permutation_test(
        (np.ones(len(scaled)),),
        lambda signs, axis: (signs @ scaled).max(-1),
        permutation_type="samples",
        n_resamples=RESAMPLES,
        batch=AT_ONCE,
        rng=0,
    ).null_distribution
    observed = int(len(best) == RESAMPLES)  # Random signs, unlike all signs, may leave the real ones out.
    beaten = ((best >= total - 1e-9).sum() for total in scaled.sum(0))
    return [_judged(float((count + observed) / (len(best) + observed))) for count in beaten]


def _judged(p_value: float) -> Comparison:
    return Comparison("more than chance" if p_value < LEVEL else "could be chance", p_value)
