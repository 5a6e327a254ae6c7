from itertools import pairwise

import pytest
import torch

from attribution_kernels import sketch


def operands(tokens, d_in, d_out, side, dtype=torch.float32):
    projections = [torch.randn(width, side).sign() for width in (d_in, d_out)]
    return [
        tensor.to(dtype) for tensor in (torch.randn(tokens, d_in), torch.randn(tokens, d_out), *projections)
    ]


def projected_weight_gradients(inputs, gradients, input_projection, output_projection, offsets):
    weight_gradients = [gradients[a:b].double().T @ inputs[a:b].double() for a, b in pairwise(offsets)]
    return output_projection.double().T @ torch.stack(weight_gradients) @ input_projection.double()


@pytest.mark.parametrize(
    ("tokens", "d_in", "d_out", "side", "offsets"),
    [
        pytest.param(60, 192, 130, 32, [0, 20, 40, 60], id="equal lengths"),
        pytest.param(30, 33, 7, 8, [3, 14, 25], id="equal lengths among unowned tokens"),
        pytest.param(131, 65, 129, 24, [2, 2, 3, 120, 120, 129, 129], id="ragged with empty documents"),
        pytest.param(49, 257, 1, 64, [0, 49], id="one document"),
        pytest.param(1, 1, 1, 1, [0, 1], id="one of everything"),
        pytest.param(20, 9, 17, 70, [0, 3, 20], id="more than one tile"),
        pytest.param(5, 8, 8, 8, [2, 2, 2], id="only empty documents"),
        pytest.param(0, 8, 8, 8, [0, 0], id="no tokens"),
    ],
)
def test_equals_the_projected_weight_gradient(dtype, assert_accurate, tokens, d_in, d_out, side, offsets):
    tensors = operands(tokens, d_in, d_out, side, dtype)
    found = sketch(*tensors, torch.tensor(offsets))
    assert_accurate(found, projected_weight_gradients(*tensors, offsets), dtype)


@pytest.mark.parametrize("side", [24, 35])
def test_equals_autograds_gradient_of_each_document(dtype, every_config, assert_accurate, side):
    inputs, gradients, input_projection, output_projection = operands(203, 131, 67, side, dtype)
    offsets, weight = [1, 2, 2, 135, 200], torch.randn(67, 131, dtype=torch.float64, requires_grad=True)
    outputs = inputs.double() @ weight.T
    expected = [
        torch.autograd.grad(outputs[a:b], weight, gradients[a:b].double(), retain_graph=True)[0]
        for a, b in pairwise(offsets)
    ]
    found = sketch(inputs, gradients, input_projection, output_projection, torch.tensor(offsets))
    assert_accurate(
        found, output_projection.double().T @ torch.stack(expected) @ input_projection.double(), dtype
    )


def test_no_documents(form):
    assert sketch(*operands(4, 8, 8, 8), torch.tensor([0])).shape == (0, 8, 8)


def test_strided_tensors_that_require_gradients(form, assert_accurate):
    tensors = [tensor.T.contiguous().T.requires_grad_() for tensor in operands(20, 9, 17, 8)]
    found = sketch(*tensors, torch.tensor([0, -1, 7, -1, 20])[::2])
    assert not found.requires_grad
    assert_accurate(found, projected_weight_gradients(*(t.detach() for t in tensors), [0, 7, 20]))


def test_fp16_does_not_overflow(form):
    large, ones = torch.full((3, 40), 2.0**15).half(), torch.ones(40, 8).half()
    found = sketch(large, large, ones, ones, torch.tensor([0, 3]))
    assert (found == 3 * (40 * 2.0**15) ** 2).all()


def test_sums_over_tokens_are_fp32(dtype):
    ones = torch.ones(2049, 1, dtype=dtype)  # 2,049 exists in neither fp16 nor bf16.
    assert sketch(ones, ones, ones[:1], ones[:1], torch.tensor([0, 2049])).item() == 2049


def test_autocast_does_not_lower_the_precision(assert_accurate):
    tensors = operands(20, 64, 64, 8)
    with torch.autocast("cpu", torch.bfloat16):
        found = sketch(*tensors, torch.tensor([0, 20]))
    assert_accurate(found, projected_weight_gradients(*tensors, [0, 20]))


@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
@pytest.mark.parametrize("offsets", [[1, 6, 11, 16], [1, 6, 8, 16]])
def test_a_non_finite_value_spoils_only_its_document(form, poison, offsets):
    tensors = operands(17, 9, 9, 8)
    clean = sketch(*tensors, torch.tensor(offsets))
    tensors[0][[0, 6, 16], 4] = poison
    found = sketch(*tensors, torch.tensor(offsets))
    assert not found[1].isfinite().any()
    assert torch.equal(found[[0, 2]], clean[[0, 2]])


@pytest.mark.parametrize(("offsets", "clamped"), [([0, 9], [0, 8]), ([-1, 8], [0, 8]), ([5, 3], [5, 5])])
def test_bad_offsets_are_refused_by_pytorch_and_clamped_by_triton(form, offsets, clamped):
    tensors = operands(8, 4, 4, 8)
    if form == "triton":
        assert torch.equal(sketch(*tensors, torch.tensor(offsets)), sketch(*tensors, torch.tensor(clamped)))
    else:
        with pytest.raises(ValueError, match="offsets"):
            sketch(*tensors, torch.tensor(offsets))


@pytest.mark.parametrize(
    ("position", "replacement", "message"),
    [
        (0, torch.ones(7, 4), "shapes"),
        (2, torch.ones(5, 8), "shapes"),
        (3, torch.ones(4, 16), "shapes"),
        (1, torch.ones(8, 4).half(), "dtype"),
        (2, torch.ones(4, 8, device="meta"), "device"),
        (4, torch.tensor([0, 8]).int(), "int64"),
    ],
)
def test_mismatched_arguments_are_refused(position, replacement, message):
    arguments = [*operands(8, 4, 4, 8), torch.tensor([0, 8])]
    arguments[position] = replacement
    with pytest.raises(ValueError, match=message):
        sketch(*arguments)
