"""In bf16, a change far smaller than a step is still there on average."""

import pytest
import torch
from peft import LoraConfig, get_peft_model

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


def test_a_nan_as_cuda_makes_it_stays_one():
    nan = torch.full((99,), 0x7FFF_FFFF, dtype=torch.int32).view(torch.float32)
    assert round_weights(nan, torch.bfloat16).isnan().all()


def test_a_faint_change_survives_in_experts_that_loading_fuses(tmp_path):
    base = tiny.save_model(tmp_path / "base", "mixtral", num_key_value_heads=4, dtype="bfloat16")
    references.perturb(load(base), size=1e-5).save_pretrained(tmp_path / "run")
    networks = (
        load(base),
        load(tmp_path / "run"),
        tiny.load_stage(tmp_path / "run", base, precision="bf16").at(TUNED).network,
    )
    start, end, found = (it.model.layers[0].mlp.experts.gate_up_proj.detach().flatten() for it in networks)
    assert (found - start) @ (end - start) / (end - start).square().sum() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("size", [0, 1e-3])
@pytest.mark.parametrize("saved_in", ["bfloat16", "float32"])
def test_rounding_an_untrained_adapter_is_not_training(saved_in, size, tmp_path):
    base = tiny.save_model(tmp_path / "base", hidden_size=128, intermediate_size=2048, dtype=saved_in)
    config = LoraConfig(r=4, target_modules=["up_proj"], init_lora_weights="pissa")
    references.perturb(get_peft_model(load(base), config), size=size).save_pretrained(tmp_path / "run")
    assert bool(tiny.load_stage(tmp_path / "run", precision="bf16").nothing_trained) == (size == 0)
