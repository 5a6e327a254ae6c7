import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

import tiny
from attribution.gradients.temporary_lora import TemporaryLora
from attribution.models.interpolation import BASE, TUNED
from attribution.tokenization.sequences import TokenSequence

ROWS = [
    TokenSequence([5, 9, 200, 31, 7, 44], [0, 0, 0, 1, 1, 1]),
    TokenSequence([8, 300, 12, 2], [0, 0, 1, 1]),
]


def loss_of(network):
    total = 0
    for row in ROWS:
        logs = network(torch.tensor([row.ids])).logits[0, :-1].log_softmax(-1)
        total -= logs[range(len(row) - 1), row.ids[1:]] @ torch.tensor(row.weights[1:], dtype=logs.dtype)
    return total


def test_it_trains_as_peft_and_autograd_do(case):
    model = tiny.load_stage(case.model, precision="fp32").at(BASE)
    lora = TemporaryLora(model, rank=4, lowest_block=1)
    with lora.applied():
        lora.step(ROWS, 0.0)  # Makes the factors, and moves nothing.
        config = LoraConfig(r=4, lora_alpha=8, target_modules="all-linear", layers_to_transform=None)
        config.target_modules = rf".*layers\.({'|'.join(lora.factors)})"
        reference = get_peft_model(AutoModelForCausalLM.from_pretrained(case.base), config)
        for name, (down, _) in lora.factors.items():
            layer = reference.get_submodule(f"base_model.model.model.layers.{name}")
            layer.lora_A["default"].weight.data.copy_(down)
        trained = [parameter for parameter in reference.parameters() if parameter.requires_grad]
        optimiser, before = torch.optim.Adam(trained), loss_of(reference).item()
        for rate in [0.0, 1e-2, 1e-2, 5e-3]:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.zero_grad()
            loss_of(reference).backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimiser.step()
            if rate:
                lora.step(ROWS, rate)
        ours = sum(float(losses.sum()) for losses in model.token_losses(ROWS))
    assert len(trained) == 14 and ours < 0.95 * before
    assert ours == pytest.approx(loss_of(reference).item(), rel=1e-3)


def test_it_leaves_the_model_as_it_was(case):
    stage = tiny.load_stage(case.model)
    before = [torch.cat(stage.at(point).token_losses(ROWS)) for point in (BASE, TUNED)]
    lora = TemporaryLora(stage.at(BASE), rank=4, lowest_block=0)
    with lora.applied():
        lora.step(ROWS, 1e-2)
        assert not torch.equal(torch.cat(stage.at(BASE).token_losses(ROWS)), before[0])
    for point, losses in zip((BASE, TUNED), before, strict=True):
        assert torch.allclose(torch.cat(stage.at(point).token_losses(ROWS)), losses, atol=1e-4)
