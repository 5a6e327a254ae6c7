from itertools import pairwise

import pytest
import torch

from attribution_kernels import best_matches, matching


def operands(query_count, width, offsets, dtype=torch.float32, spare=0):
    count = offsets[-1] + spare
    queries, tokens = torch.randn(query_count, width).to(dtype), torch.randn(count, width).to(dtype)
    return [queries, tokens, torch.randn(count), torch.tensor(offsets)]


def by_loops(queries, tokens, weights, offsets, discount=None):
    scores = torch.zeros(len(queries), len(offsets) - 1, dtype=torch.float64)
    places = torch.full(scores.shape, -1)
    for q, query in enumerate(queries.double()):
        for k, (start, end) in enumerate(pairwise(offsets.tolist())):
            for t in range(start, end):
                share = min(1, float(discount[0][q]) * float(discount[1][t])) if discount else 1
                if (product := share * float(weights[t]) * float(query @ tokens[t].double())) > scores[q, k]:
                    scores[q, k], places[q, k] = product, t
    return scores, places


@pytest.fixture(params=[2**22, 300], ids=["one block", "many blocks"])
def blocks(request, monkeypatch, form):
    if form == "triton" and request.param == 300:
        pytest.skip("Only the PyTorch form has these blocks")
    monkeypatch.setattr(matching, "BLOCK_VALUES", request.param)


@pytest.mark.parametrize(
    "shape",
    [(3, 1, [0, 1, 9]), (1, 7, [0, 40]), (17, 130, [3, 3, 4, 41, 41, 41, 57, 57]), (67, 33, [0, 16, 32, 35])],
    ids=str,
)
def test_equals_plain_loops(dtype, blocks, assert_accurate, shape):
    tensors = operands(*shape, dtype, spare=2)
    scores, places = best_matches(*tensors)
    expected_scores, expected_places = by_loops(*tensors)
    assert_accurate(scores, expected_scores)  # As in fp32, whatever the operands' dtype.
    assert places.dtype == torch.int64 and torch.equal(places, expected_places)


@pytest.mark.parametrize(
    "shape", [(1, 7, [0, 40]), (31, 5, [0, 70, 133]), (67, 130, [3, 3, 4, 141, 150])], ids=str
)
def test_a_discount_weighs_each_pair(dtype, blocks, every_config, assert_accurate, shape):
    tensors = operands(*shape, dtype, spare=2)
    discount = tuple((2 * torch.rand(2 * len(rows))).to(dtype)[::2] for rows in tensors[:2])
    scores, places = best_matches(*tensors, discount=discount)
    expected_scores, expected_places = by_loops(*tensors, discount)
    assert_accurate(scores, expected_scores)
    assert torch.equal(places, expected_places)


def test_nan_in_a_discount_shows(form):
    discount = torch.ones(2), torch.tensor([1, 1, torch.nan, 1])
    scores, places = best_matches(*operands(2, 4, [0, 1, 4]), discount=discount)
    assert scores.isfinite().tolist() == [[True, False]] * 2 and places[:, 1].tolist() == [2, 2]


def test_ties_go_to_the_first_token(blocks, every_config):
    queries, tokens, weights = (torch.randint(-1, 2, shape).float() for shape in [(20, 3), (90, 3), (90,)])
    tensors = queries, tokens, weights, torch.tensor([0, 2, 50, 90])
    assert [part.tolist() for part in best_matches(*tensors)] == [p.tolist() for p in by_loops(*tensors)]


def test_without_a_positive_product_there_is_no_place(form):
    tokens, weights = torch.tensor([[-1.0], [0.0], [5.0], [-2.0]]), torch.tensor([1.0, 1.0, 0.0, -3.0])
    scores, places = best_matches(torch.ones(1, 1), tokens, weights, torch.arange(5))
    assert (scores.tolist(), places.tolist()) == ([[0, 0, 0, 6]], [[-1, -1, -1, 3]])


@pytest.mark.parametrize("shape", [(0, 4, [0, 3]), (2, 4, [0, 0, 0]), (2, 4, [3]), (2, 0, [0, 3])], ids=str)
def test_empty_operands(form, shape):
    scores, places = best_matches(*operands(*shape))
    assert scores.shape == places.shape == (shape[0], len(shape[2]) - 1)
    assert (scores.dtype, places.dtype) == (torch.float32, torch.int64)
    assert (scores == 0).all() and (places == -1).all()


def test_strided_operands_and_bf16_weights(form):
    queries, tokens, weights, offsets = operands(6, 10, [0, 1, 7, 9, 20], spare=20)
    tensors = queries[:, ::2], tokens[::2, ::2], weights.bfloat16()[::2], offsets[::2]
    assert torch.equal(best_matches(*tensors)[1], by_loops(*tensors)[1])


def test_nan_spoils_only_its_document_and_is_pointed_to(blocks):
    tensors = operands(3, 9, [0, 5, 40, 45])
    tensors[1][6, 0] = torch.nan
    scores, places = best_matches(*tensors)
    assert scores.isfinite().tolist() == [[True, False, True]] * 3 and places[:, 1].tolist() == [6] * 3


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, torch.ones(2, 5), "shapes"),
        (2, torch.ones(5), "shapes"),
        (1, torch.ones(6, 4).bfloat16(), "dtype"),
        (3, torch.tensor([0, 6]).int(), "int64"),
        (3, torch.tensor([0, 4, 2]), "decrease"),
        (3, torch.tensor([0, 7]), "between"),
        (4, (torch.ones(6), torch.ones(2)), "shapes"),
        (4, (torch.ones(2), torch.ones(6).long()), "dtype"),
        (4, (torch.ones(2), torch.ones(6, device="meta")), "device"),
    ],
)
def test_bad_operands_are_refused(position, value, message):
    tensors = [*operands(2, 4, [0, 6]), None]
    tensors[position] = value
    with pytest.raises(ValueError, match=message):
        best_matches(*tensors[:4], discount=tensors[4])
