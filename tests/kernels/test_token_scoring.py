import pytest
import torch

from attribution_kernels import token_scores


def operands(tokens, d_in, d_out, rank, dtype=torch.float32):
    shapes = [(tokens, d_in), (tokens, d_out), (d_in, rank), (d_out, rank)]
    return [torch.randn(shape).to(dtype) for shape in shapes]


@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 1), (37, 130, 65, 1), (16, 128, 256, 32), (19, 7, 33, 203)], ids=str
)
def test_equals_each_tokens_gradient_times_the_query(dtype, assert_accurate, shape):
    tensors = operands(*shape, dtype)
    inputs, gradients, input_factors, output_factors = (tensor.double() for tensor in tensors)
    query = output_factors @ input_factors.T
    expected = torch.stack([(g.outer(x) * query).sum() for x, g in zip(inputs, gradients, strict=True)])
    assert_accurate(token_scores(*tensors), expected, dtype)


@pytest.mark.parametrize("rank", [5, 35])
def test_each_score_is_autograds_derivative_along_the_query(dtype, every_config, assert_accurate, rank):
    tensors = operands(131, 133, 67, rank, dtype)
    inputs, gradients, input_factors, output_factors = (tensor.double() for tensor in tensors)
    query = output_factors @ input_factors.T
    _, expected = torch.autograd.functional.jvp(
        lambda weight: (inputs @ weight.T * gradients).sum(dim=1), torch.randn_like(query), query
    )
    assert_accurate(token_scores(*tensors), expected, dtype)


def test_scores_add_up_to_the_inner_product_with_autograds_gradient(form):
    inputs, _, input_factors, output_factors = operands(21, 12, 10, 3)
    weight = torch.randn(10, 12, requires_grad=True)
    outputs = inputs @ weight.T
    weight_gradient, gradients = torch.autograd.grad(outputs.tanh().sum(), [weight, outputs])
    expected = (weight_gradient * (output_factors @ input_factors.T)).sum()
    found = token_scores(inputs, gradients, input_factors, output_factors).sum()
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=0)


def test_no_tokens_or_no_factors(form):
    assert token_scores(*operands(0, 4, 4, 2)).shape == (0,)
    assert token_scores(*operands(3, 4, 4, 0)).tolist() == [0, 0, 0]


def test_fp16_does_not_overflow(form):
    large, ones = torch.full((2, 40), 2.0**15).half(), torch.ones(40, 3).half()
    assert (token_scores(large, large, ones, ones) == 3 * (40 * 2.0**15) ** 2).all()


@pytest.mark.parametrize("poison", [torch.nan, -torch.inf])
def test_a_non_finite_value_spoils_only_its_token(form, poison):
    tensors = operands(20, 9, 9, 5)
    tensors[1][6, 0] = poison
    assert (~token_scores(*tensors).isfinite()).nonzero().tolist() == [[6]]


def test_factors_of_different_ranks_are_refused():
    with pytest.raises(ValueError, match="shapes"):
        token_scores(*operands(3, 4, 4, 2)[:3], torch.ones(4, 1))
