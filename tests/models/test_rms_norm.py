import pytest
import torch
from transformers.models.gemma2.modeling_gemma2 import Gemma2RMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from attribution.models.rms_norm import shorten_norms


def value_and_gradient(norm, states, upstream):
    states = states.clone().requires_grad_()
    return (found := norm(states)), *torch.autograd.grad(found, states, upstream)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.01)])
def test_it_matches_the_models_own_norm_in_double_precision(dtype, tolerance):
    torch.manual_seed(0)
    norm = LlamaRMSNorm(64, eps=1e-3).to(dtype).requires_grad_(False)
    norm.weight.normal_()
    states, upstream = torch.randn(2, 3, 5, 64).to(dtype)
    states[0, 0, 0], states[1] = 3000, states[1] / 100  # An attention sink, and rows that epsilon bears on.
    weight = norm.weight.double()
    expected = value_and_gradient(
        lambda it: weight * it / (it.square().mean(-1, keepdim=True) + 1e-3).sqrt(),
        states.double(),
        upstream.double(),
    )
    shorten_norms(norm)
    assert "forward" in vars(norm)
    for found, exact in zip(value_and_gradient(norm, states, upstream), expected, strict=True):
        assert ((found - exact).norm(dim=-1) < tolerance * exact.norm(dim=-1)).all()


def test_a_norm_with_another_formula_is_left_alone():
    norm = Gemma2RMSNorm(8)
    norm.variance_epsilon = norm.eps
    shorten_norms(norm)
    assert "forward" not in vars(norm)
