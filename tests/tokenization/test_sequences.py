import pytest

from attribution.tokenization.sequences import consecutive_groups


@pytest.mark.parametrize(
    ("lengths", "groups"),
    [([], []), ([4, 6, 1], [[4, 6], [1]]), ([1, 30, 1], [[1], [30], [1]]), ([0] * 4, [[0] * 3, [0]])],
)
def test_groups_are_filled_in_order_up_to_both_limits(lengths, groups):
    assert [lengths[group] for group in consecutive_groups(lengths, 10, 3)] == groups
