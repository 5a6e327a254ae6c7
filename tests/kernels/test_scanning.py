import numpy as np
import pytest
import torch

from attribution_kernels import integer_products, scanning, top_k


@pytest.fixture(autouse=True)
def short_stretches(monkeypatch):
    """So that a few hundred rows cross several."""
    monkeypatch.setattr(scanning, "FIRST_STRETCH", 24)
    monkeypatch.setattr(scanning, "STRETCH_GROWTH", 3)


def sketches(count, width):
    return torch.randint(-128, 128, (count, width), dtype=torch.int8), torch.rand(count) + 0.5


def assert_equals_a_full_sort(query_codes, query_scales, codes, scales, k, eligible=None):
    products = query_codes.numpy().astype(np.int64) @ codes.numpy().astype(np.int64).T
    matrix = (products.astype(np.float32) * query_scales.numpy()[:, None] * scales.numpy()).tolist()
    allowed = [row for row in range(len(codes)) if eligible is None or eligible[row]]
    best = [sorted((-scores[row], row) for row in allowed)[:k] for scores in matrix]

    scores, rows = top_k(query_codes, query_scales, codes, scales, k, eligible)
    assert (scores.dtype, rows.dtype) == (torch.float32, torch.int64)
    assert rows.tolist() == [[row for _, row in pairs] for pairs in best]
    assert scores.tolist() == [[-score for score, _ in pairs] for pairs in best]


@pytest.mark.parametrize(
    ("queries", "rows", "width", "k"),
    [(1, 1, 1, 1), (1, 333, 257, 1), (2, 200, 4096, 30), (17, 130, 31, 130), (70, 97, 300, 5), (3, 9, 5, 99)],
)
def test_equals_a_full_sort(every_config, queries, rows, width, k):
    assert_equals_a_full_sort(*sketches(queries, width), *sketches(rows, width), k)


@pytest.mark.parametrize("share", [0, 0.03, 0.7])
def test_only_eligible_rows_are_returned(form, share):
    assert_equals_a_full_sort(*sketches(2, 40), *sketches(300, 40), 20, torch.rand(300) < share)


@pytest.mark.parametrize("k", [1, 70, 300])
def test_ties_go_to_the_lower_row(form, k):
    codes = torch.randint(-1, 2, (300, 2), dtype=torch.int8)
    scales = torch.randint(-1, 2, (300,)).float()  # Zeros of both signs are ties too.
    assert_equals_a_full_sort(torch.ones(2, 2, dtype=torch.int8), torch.tensor([1.0, 0.0]), codes, scales, k)


@pytest.mark.parametrize("k", [1, 3])
def test_the_best_rows_are_found_among_more_groups_than_k(form, k):
    """Several groups tie at the top, one holds all the runners-up, and the last is partly padding."""
    scales = -torch.rand(7 * scanning.GROUP_ROWS + 5)
    scales[[200, 300, 310, -1]], scales[64:128] = torch.tensor([2.0, 2.0, 2.0, 3.0]), 1.0
    codes = torch.ones(len(scales), 2, dtype=torch.int8)
    assert_equals_a_full_sort(codes[:2], torch.tensor([1.0, -1.0]), codes, scales, k)


def test_rows_too_close_for_an_estimate_are_still_ranked_exactly(form, monkeypatch):
    monkeypatch.setattr(integer_products, "has_exact_int8_products", lambda: False)
    codes = torch.full((300, 64), 100, dtype=torch.int8) + torch.randint(0, 2, (300, 64), dtype=torch.int8)
    assert_equals_a_full_sort(codes[:2], torch.tensor([1.0, -0.3]), codes, torch.ones(300), 10)


def test_every_row_beats_the_last_for_one_query_and_none_for_the_other(form):
    codes = torch.ones(300, 3, dtype=torch.int8)
    assert_equals_a_full_sort(codes[:2], torch.tensor([1.0, -1.0]), codes, torch.arange(1.0, 301), 10)


@pytest.mark.parametrize("width", [16384, 2**17 + 1])
def test_extreme_codes_neither_saturate_nor_wrap(form, width):
    codes = torch.tensor([[127], [-128], [-127]], dtype=torch.int8).expand(3, width)
    assert_equals_a_full_sort(codes[:2], torch.ones(2), codes, torch.ones(3), 3)


@pytest.mark.parametrize(
    ("queries", "rows", "k", "shape"), [(2, 0, 5, (2, 0)), (2, 9, 0, (2, 0)), (0, 9, 5, (0, 5))]
)
def test_nothing_to_find(queries, rows, k, shape):
    scores, found = top_k(*sketches(queries, 8), *sketches(rows, 8), k)
    assert scores.shape == found.shape == shape


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_codes_in_a_read_only_memory_map(tmp_path):
    codes, scales = sketches(200, 77)
    np.save(tmp_path / "codes.npy", codes.numpy())
    mapped = torch.from_numpy(np.load(tmp_path / "codes.npy", mmap_mode="r"))
    assert_equals_a_full_sort(*sketches(2, 77), mapped, scales, 10)


@pytest.mark.parametrize("poison", [torch.nan, torch.inf, -torch.inf, 1e38])
def test_scales_that_could_give_a_non_finite_score_are_refused_unless_ineligible(form, poison):
    queries, (codes, scales) = sketches(1, 8), sketches(40, 8)
    with pytest.raises(ValueError, match="finite"):
        top_k(queries[0], torch.tensor([poison]), codes, scales, 5)
    scales[30] = poison
    with pytest.raises(ValueError, match="finite"):
        top_k(*queries, codes, scales, 5)
    with np.errstate(over="ignore"):
        assert_equals_a_full_sort(*queries, codes, scales, 40, torch.arange(40) != 30)


@pytest.mark.parametrize(
    ("position", "replacement", "message"),
    [
        (0, torch.ones(2, 7, dtype=torch.int8), "shapes"),
        (1, torch.ones(1), "shapes"),
        (2, torch.ones(9, 8), "int8"),
        (3, torch.ones(9, device="meta"), "device"),
        (4, -1, "negative"),
        (5, torch.ones(9), "bool"),
        (5, torch.ones(8, dtype=torch.bool), "shapes"),
    ],
)
def test_mismatched_arguments_are_refused(position, replacement, message):
    arguments = [*sketches(2, 8), *sketches(9, 8), 3, None]
    arguments[position] = replacement
    with pytest.raises(ValueError, match=message):
        top_k(*arguments)
