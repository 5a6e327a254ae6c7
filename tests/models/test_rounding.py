"""In bf16, a change far smaller than a step is still there on average."""

import pytest
import torch

import references
import tiny
from attribution.models import folding, loading
from attribution.models.interpolation import BASE, MIDPOINT, TUNED
from attribution.models.rounding import round_weights
from references import load

STEP = 2**-7
"""Between 1 and the next value of bf16."""


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("share", [0.01, 0.3, 0.9])
def test_a_value_goes_up_as_often_as_it_is_near(sign, share):
    rounded = round_weights(torch.full((700, 900), sign * (1 + share * STEP)), torch.bfloat16).double()
    assert set(rounded.unique().tolist()) == {sign, sign * (1 + STEP)}
    assert (rounded.abs().mean() - 1) / STEP == pytest.approx(share, abs=0.003)


def test_what_bf16_holds_is_unchanged_and_the_noise_repeats():
    values = torch.randn(300, 7, generator=torch.Generator().manual_seed(0)).T
    exact = torch.cat([values.bfloat16().flatten(), torch.tensor([0, torch.inf, -torch.inf, torch.nan])])
    torch.testing.assert_close(
        round_weights(exact, torch.bfloat16).float(), exact, rtol=0, atol=0, equal_nan=True
    )
    assert torch.equal(round_weights(values, torch.bfloat16), round_weights(values.clone(), torch.bfloat16))


def linear_weights(network):
    layers = [
        block.mlp.get_submodule(name) for block in network.model.layers for name in ("up_proj", "down_proj")
    ]
    return torch.cat([layer.weight.detach().float().flatten() for layer in layers])


@pytest.mark.parametrize("kind", ["lora", "saved modules", "weights"])
def test_a_faint_fine_tune_survives_in_bf16(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "has_fast_bf16", lambda: True)
    base = tiny.save_model(tmp_path / "base", hidden_size=128, intermediate_size=512)
    load(base).bfloat16().save_pretrained(base)
    if kind == "weights":
        tuned = references.perturb(load(base), size=1e-5)
    else:
        saved = ["norm"] if kind == "saved modules" else None
        tuned = references.save_adapter(load(base), tmp_path / "run", lora_alpha=0.004, modules_to_save=saved)
    tuned.save_pretrained(tmp_path / "run")
    start = linear_weights(load(base))
    change = linear_weights(references.merged(tuned)) - start

    def share_kept(weights):
        return float((weights - start) @ change / (change @ change))

    assert share_kept((start + change / 2).bfloat16().float()) < 0.15
    stage = tiny.load_stage(tmp_path / "run", base)
    for fraction in (TUNED, MIDPOINT, BASE, MIDPOINT):
        network = stage.at(fraction).network
        assert network.dtype == torch.bfloat16
        assert share_kept(linear_weights(network)) == pytest.approx(fraction, abs=0.05)


@pytest.mark.parametrize("most", [0, 10**9], ids=["unmerged", "folded"])
def test_an_adapter_in_bf16_computes_its_midpoint(base, most, tmp_path, monkeypatch):
    monkeypatch.setattr(folding, "MOST_PARAMETERS", most)
    tuned = references.save_adapter(load(base), tmp_path).merge_and_unload()
    network = tiny.load_stage(tmp_path, precision="bf16").at(MIDPOINT).network
    weights = network.model.layers[0].mlp.up_proj.weight, load(base).model.layers[0].mlp.up_proj.weight
    assert torch.equal(weights[0], weights[1].bfloat16()) == (not most)
    references.assert_same_function(network, references.between(load(base), tuned), tolerance=0.03)
