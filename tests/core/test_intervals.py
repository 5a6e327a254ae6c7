import pytest
from scipy import stats

from attribution.core import intervals


def test_a_mean_has_students_interval_within_what_is_possible():
    logs = [-45.0, -25.0, -1.0]
    low, high = stats.ttest_1samp(logs, 0).confidence_interval()
    free, bounded = intervals.mean(logs), intervals.mean(logs, most=0)
    assert (free.low, free.high) == pytest.approx((low, high)) and high > 0
    assert (bounded.low, bounded.high) == pytest.approx((low, 0))
