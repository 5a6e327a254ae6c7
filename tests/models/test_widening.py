"""Weights that stay in bf16, against the same weights held in fp32."""

import pytest
import torch
from torch.nn.functional import cosine_similarity

import references
import tiny
from attribution.gradients.projection import Projector
from attribution.models import folding, int8, loading, widening
from attribution.models.interpolation import BASE, MIDPOINT, TUNED

DOCUMENTS = references.random_documents(21, 17, 9)
WIDTH = 64


@pytest.fixture(autouse=True)
def a_large_model_on_a_processor_without_bf16(monkeypatch):
    monkeypatch.setattr(loading, "has_fast_bf16", lambda: False)
    monkeypatch.setattr(loading, "best_device", lambda: torch.device("cpu"))
    monkeypatch.setattr(widening, "usable_cards", lambda: 0)
    monkeypatch.setattr(folding, "MOST_PARAMETERS", 0)
    monkeypatch.setattr(loading, "LARGE_PARAMETERS", 0)
    monkeypatch.setattr(widening, "LEAST_SIDE", WIDTH)


def save_base(folder, family="llama", **shape):
    return tiny.save_model(
        folder, family, hidden_size=WIDTH, initializer_range=0.1, dtype="bfloat16", **shape
    )


def narrow_share(stage):
    blocks = [it for name, it in stage.at(TUNED).blocks.named_parameters() if "lora_" not in name]
    return sum(it.numel() for it in blocks if it.dtype == torch.bfloat16) / sum(it.numel() for it in blocks)


@pytest.mark.parametrize(
    ("family", "shape"),
    [
        ("llama", {"tie_word_embeddings": True}),
        ("qwen2", {"num_key_value_heads": 2}),
        ("gemma2", {"num_key_value_heads": 2, "head_dim": 16}),
        ("phi3", {}),
        ("gpt_neox", {}),
    ],
)
def test_an_adapters_gradients_match_autograd_in_fp32(tmp_path, family, shape):
    base = save_base(tmp_path / "base", family, **shape)
    tuned = references.save_adapter(references.load(base), tmp_path / "tuned").merge_and_unload()
    stage = tiny.load_stage(tmp_path / "tuned")
    assert narrow_share(stage) > 0.8
    midpoint = references.between(references.load(base), tuned)
    references.assert_matches_autograd(Projector(stage.at(MIDPOINT)), midpoint, DOCUMENTS)


def test_no_adapter_of_several_is_rounded(tmp_path):
    base, adapters = save_base(tmp_path / "base"), [tmp_path / "first", tmp_path / "second"]
    for seed, adapter in enumerate(adapters):
        references.save_adapter(references.load(base), adapter, seed)
    stage = tiny.load_stage(adapters[1], adapters[0])
    references.assert_same_function(stage.at(BASE).network, references.load(base, adapters[0]))
    references.assert_same_function(stage.at(TUNED).network, references.load(base, *adapters))


def test_a_full_fine_tunes_ends_are_exact_and_its_midpoint_is_near(tmp_path):
    base, tuned = save_base(tmp_path / "base"), tmp_path / "tuned"
    references.perturb(references.load(base), size=0.02).bfloat16().save_pretrained(tuned)
    stage = tiny.load_stage(tuned, base)
    assert narrow_share(stage) > 0.8
    for point, folder in [(BASE, base), (TUNED, tuned)]:
        references.assert_same_function(stage.at(point).network, references.load(folder))
    midpoint = references.between(references.load(base), references.load(tuned))
    references.assert_matches_autograd(Projector(stage.at(MIDPOINT)), midpoint, DOCUMENTS, tolerance=0.05)


def test_fp32_holds_every_weight_in_fp32(tmp_path):
    assert narrow_share(tiny.load_stage(save_base(tmp_path))) > 0.8
    assert narrow_share(tiny.load_stage(tmp_path, precision="fp32")) == 0


def test_a_backward_pass_keeps_no_widened_weight(tmp_path):
    def weights_saved(**options):
        model, shapes = tiny.load_stage(tmp_path, **options).at(TUNED), []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda it: shapes.append(it.shape) or it, lambda it: it
        ):
            Projector(model).project(DOCUMENTS)
        return shapes.count((WIDTH, WIDTH))

    save_base(tmp_path)
    assert weights_saved() == 0 < weights_saved(precision="fp32")


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="int8 needs AVX2")
def test_long_passes_still_use_int8_and_the_others_stay_exact(tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "LEAST_WIDTH", WIDTH)
    stage = tiny.load_stage(save_base(tmp_path))
    exact = Projector(stage.at(TUNED)).project(DOCUMENTS)
    with stage.allowing_int8(TUNED, backward=True) as model:
        rough = Projector(model).project(DOCUMENTS)
    assert cosine_similarity(rough.flatten(), exact.flatten(), dim=0) > 0.98 and not torch.equal(rough, exact)
    assert torch.equal(Projector(stage.at(TUNED)).project(DOCUMENTS), exact)
