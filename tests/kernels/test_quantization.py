import pytest
import torch

from attribution_kernels import quantize


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_every_value_is_within_half_a_step(dtype):
    vectors = (torch.randn(9, 301) * torch.logspace(-4, 4, 9)[:, None]).to(dtype)
    codes, scales = quantize(vectors)
    assert (codes.dtype, scales.dtype) == (torch.int8, torch.float32)
    assert (codes.int().abs().amax(dim=1) == 127).all()
    assert (vectors.double() / scales[:, None] - codes).abs().max() <= 0.5001


def test_zero_tiny_and_huge_rows():
    vectors = torch.tensor([[0, 0], [-1e-44, 0], [3e38, -3e38]])
    original = vectors.clone()
    codes, scales = quantize(vectors)
    assert codes.tolist() == [[0, 0], [-127, 0], [127, -127]]
    assert scales[0] == 0 and scales.isfinite().all()
    assert torch.equal(vectors, original)


def test_no_rows():
    codes, scales = quantize(torch.empty(0, 5))
    assert (codes.shape, scales.shape) == ((0, 5), (0,))


@pytest.mark.parametrize("poison", [torch.nan, torch.inf, -torch.inf])
def test_non_finite_values_are_refused(poison):
    with pytest.raises(ValueError, match="row 1"):
        quantize(torch.tensor([[1, 2], [3, poison]]))
