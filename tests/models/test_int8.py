import gc
import weakref

import pytest
import torch
from torch.nn.functional import cosine_similarity

import references
import tiny
from attribution.gradients import tracking
from attribution.gradients.projection import Projector
from attribution.models import folding, int8, language_model, loading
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
        with stage.allowing_int8(point) as model:
            assert 0 < (model.token_losses([sequence(stage)])[0] - exact[point]).abs().max() < 0.15
    assert torch.equal(stage.at(BASE).token_losses([sequence(stage)])[0], exact[BASE])


def test_gradients_are_near_the_exact_ones(tuned):
    stage = tiny.load_stage(*tuned)
    exact = Projector(stage.at(MIDPOINT)).project([[sequence(stage)]])
    stage.at(TUNED).token_losses([sequence(stage)])
    with stage.allowing_int8(MIDPOINT, backward=True) as model:
        rough = Projector(model).project([[sequence(stage)]])
    assert not torch.equal(rough, exact)
    assert cosine_similarity(rough.flatten(2), exact.flatten(2), dim=2).min() > 0.98


def test_fp32_means_exact(tuned):
    stage = tiny.load_stage(*tuned, precision="fp32")
    with stage.allowing_int8(TUNED) as model:
        rough = model.token_losses([sequence(stage)])[0]
    assert torch.equal(rough, stage.at(TUNED).token_losses([sequence(stage)])[0])


def test_unmerged_adapters_share_one_copy_and_only_upper_blocks_are_transposed(tuned, request, monkeypatch):
    made, matrix = [], int8._Matrix
    monkeypatch.setattr(int8, "_Matrix", lambda *arguments: made.append(1) or matrix(*arguments))
    stage = tiny.load_stage(*tuned)
    for point in (BASE, MIDPOINT, TUNED) * 2:
        with stage.allowing_int8(point, backward=point == MIDPOINT) as model:
            if point == MIDPOINT:
                Projector(model, layer_count=7).project([[sequence(stage)]])
    copies = 1 if "unmerged" in request.node.callspec.id else 3
    assert len(made) == copies * (2 * 7 + 1) + 7


def test_freed_copies_are_gone_without_a_collection(tuned, monkeypatch):
    alive, matrix = weakref.WeakSet(), int8._Matrix
    monkeypatch.setattr(int8, "_Matrix", lambda *arguments: alive.add(made := matrix(*arguments)) or made)
    monkeypatch.setattr(tracking, "RECOMPUTE_BYTES", 0)
    stage = tiny.load_stage(*tuned)
    gc.collect()
    with stage.allowing_int8(MIDPOINT, backward=True) as model:
        Projector(model).project([[sequence(stage)]])
    assert alive
    stage.free_int8()
    assert not alive


@pytest.mark.parametrize("targets", ["all-linear", ["q_proj", "lm_head"]])
def test_two_adapters_act_as_in_peft_at_each_point(tmp_path, monkeypatch, targets):
    monkeypatch.setattr(folding, "MOST_PARAMETERS", 0)
    # With exact products, only the adapters' part can differ.
    monkeypatch.setattr(int8._Matrix, "__init__", lambda self, weights, _: setattr(self, "weights", weights))
    monkeypatch.setattr(int8._Matrix, "times", lambda self, inputs: inputs.flatten(0, -2) @ self.weights.T)
    base = tiny.save_model(tmp_path / "base", hidden_size=64, initializer_range=0.1, dtype="bfloat16")
    for seed, name in enumerate(["first", "second"]):
        references.save_adapter(references.load(base), tmp_path / name, seed, target_modules=targets)
    stage, documents = (
        tiny.load_stage(tmp_path / "second", tmp_path / "first"),
        references.random_documents(21, 9),
    )
    for point in (BASE, MIDPOINT, TUNED):
        exact = Projector(stage.at(point)).project(documents)
        with stage.allowing_int8(point, backward=True) as model:
            assert (Projector(model).project(documents) - exact).norm() < 1e-4 * exact.norm()


@pytest.mark.parametrize("eager_tokens", [0, 512])
def test_activations_are_held_in_bf16_before_any_is_recomputed(tmp_path, monkeypatch, eager_tokens):
    monkeypatch.setattr(language_model, "EAGER_ATTENTION_TOKENS", eager_tokens)
    stage = tiny.load_stage(tiny.save_model(tmp_path, hidden_size=64, num_hidden_layers=9, dtype="bfloat16"))
    documents, passes = references.random_documents(100), []
    for block in stage.at(TUNED).blocks:
        block.self_attn.scaling *= 1000  # Logits in the tens, as trained models have.
        block.mlp.register_forward_pre_hook(lambda *_: passes.append(1))

    def rough():
        passes.clear()
        with stage.allowing_int8(TUNED, backward=True) as model:
            return Projector(model).project(documents)

    wide = rough()
    monkeypatch.setattr(tracking, "RECOMPUTE_BYTES", 6 * 100 * tracking.ACTIVATIONS_PER_BLOCK * 64 * 2)
    narrow = rough()
    assert len(passes) == 9 and not torch.equal(narrow, wide)
    assert (narrow - wide).norm() < 0.05 * wide.norm()
    passes.clear()
    Projector(stage.at(TUNED)).project(documents)
    assert len(passes) == 9 + 3  # An exact pass rounds nothing.
