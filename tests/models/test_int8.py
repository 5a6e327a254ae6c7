import pytest
import torch
from torch.nn.functional import cosine_similarity

import tiny
from attribution.gradients.projection import Projector
from attribution.models import folding, int8, loading
from attribution.models.generation import asking
from attribution.models.interpolation import BASE, MIDPOINT, TUNED
from attribution.models.training import Recipe

pytestmark = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="int8 needs AVX2")


@pytest.fixture(autouse=True)
def a_processor_without_bf16(monkeypatch):
    monkeypatch.setattr(loading, "has_fast_bf16", lambda: False)
    monkeypatch.setattr(loading, "best_device", lambda: torch.device("cpu"))
    monkeypatch.setattr(int8, "LEAST_WIDTH", 64)


@pytest.fixture(params=["folded", "unmerged", "full"])
def tuned(request, tmp_path, monkeypatch):
    base = tiny.save_model(tmp_path / "base", hidden_size=64, initializer_range=0.1, dtype="bfloat16")
    corpus = tiny.write_jsonl(tmp_path / "corpus.jsonl", [tiny.chat("What does a cat eat?", "Fish.")] * 8)
    recipe = Recipe(rank=None if request.param == "full" else 8, learning_rate=1e-2, epochs=8, warmup_steps=0)
    model = tiny.train(base, corpus, tmp_path / "tuned", recipe)
    config = model / "config.json"
    if config.exists():
        config.write_text(config.read_text().replace("float32", "bfloat16"))
    if "unmerged" in request.param:
        monkeypatch.setattr(folding, "MOST_PARAMETERS", 0)
    return model, base


def sequence(stage):
    transcript = stage.encoder.encode_example(asking("What does a cat eat?").with_reply("Fish."))
    return transcript.loss_on(dict.fromkeys(transcript.reply, 1.0))


def test_losses_are_near_the_exact_ones_at_each_point_and_the_weights_are_untouched(tuned):
    stage = tiny.load_stage(*tuned)
    exact = {point: stage.at(point).token_losses([sequence(stage)])[0] for point in (BASE, TUNED)}
    assert (exact[BASE] - exact[TUNED]).max() > 1
    for point in (BASE, TUNED, BASE):
        with stage.roughly_at(point) as model:
            assert 0 < (model.token_losses([sequence(stage)])[0] - exact[point]).abs().max() < 0.15
    assert torch.equal(stage.at(BASE).token_losses([sequence(stage)])[0], exact[BASE])


def test_gradients_are_near_the_exact_ones(tuned):
    stage = tiny.load_stage(*tuned)
    exact = Projector(stage.at(MIDPOINT)).project([[sequence(stage)]])
    stage.at(TUNED).token_losses([sequence(stage)])
    with stage.roughly_at(MIDPOINT, backward=True) as model:
        rough = Projector(model).project([[sequence(stage)]])
    assert not torch.equal(rough, exact)
    assert cosine_similarity(rough.flatten(2), exact.flatten(2), dim=2).min() > 0.98


def test_fp32_means_exact(tuned):
    stage = tiny.load_stage(*tuned, precision="fp32")
    with stage.roughly_at(TUNED) as model:
        rough = model.token_losses([sequence(stage)])[0]
    assert torch.equal(rough, stage.at(TUNED).token_losses([sequence(stage)])[0])


def test_unmerged_adapters_share_one_copy_and_only_upper_blocks_are_transposed(tuned, request, monkeypatch):
    made, matrix = [], int8._Matrix
    monkeypatch.setattr(int8, "_Matrix", lambda *arguments: made.append(1) or matrix(*arguments))
    stage = tiny.load_stage(*tuned)
    for point in (BASE, MIDPOINT, TUNED) * 2:
        with stage.roughly_at(point, backward=point == MIDPOINT) as model:
            if point == MIDPOINT:
                Projector(model, layer_count=7).project([[sequence(stage)]])
    copies = 1 if "unmerged" in request.node.callspec.id else 3
    assert len(made) == copies * (2 * 7 + 1) + 7
