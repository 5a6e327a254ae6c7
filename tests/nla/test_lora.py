import pytest
import torch
from peft import LoraConfig, get_peft_model

import tiny
from attribution.gradients.tracking import linear_layers
from attribution.nla.own.lora import SCALE, Lora

IDS = torch.arange(5, 17).view(2, 6)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_it_computes_what_peft_does_and_leaves_the_model_as_it_was(family, tmp_path):
    model = tiny.load_stage(tiny.save_model(tmp_path, family, initializer_range=0.3)).at(1)
    before, lora = model.hidden(IDS), Lora(model, rank=2)
    for up in lora.up:
        torch.nn.init.normal_(up)
    with lora.applied():
        adapted = model.hidden(IDS)
    assert torch.equal(model.hidden(IDS), before) and not torch.allclose(adapted, before)

    config = LoraConfig(
        r=2, lora_alpha=2 * SCALE, target_modules="all-linear", fan_in_fan_out=family == "gpt2"
    )
    get_peft_model(model.network, config)
    for layer, down, up in zip(linear_layers(model).values(), lora.down, lora.up, strict=True):
        layer.lora_A["default"].weight.data, layer.lora_B["default"].weight.data = down.T, up.T
    torch.testing.assert_close(model.hidden(IDS), adapted, atol=1e-4, rtol=1e-4)


def test_a_router_that_returns_a_tuple_is_left_alone(tmp_path):
    experts = {"num_local_experts": 2, "intermediate_size_mlp": 96, "num_key_value_heads": 2, "head_dim": 12}
    model = tiny.load_stage(tiny.save_model(tmp_path, "llama4_text", **experts)).at(1)
    assert any(name.endswith("router") for name in linear_layers(model))
    before = model.hidden(IDS)
    with Lora(model, rank=2).applied():
        torch.testing.assert_close(model.hidden(IDS), before)
