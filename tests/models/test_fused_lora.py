"""LoRA layers that are too large to fold, against PEFT's own merge and autograd."""

import pytest

import references
import tiny
from attribution.gradients.projection import Projector
from attribution.models import folding, fused_lora
from attribution.models.interpolation import BASE, MIDPOINT, TUNED
from references import assert_same_function, between, load, merged, save_adapter

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


@pytest.fixture(autouse=True)
def too_large_to_fold(monkeypatch):
    monkeypatch.setattr(folding, "MOST_PARAMETERS", 0)


@pytest.mark.parametrize("config", [{}, {"use_rslora": True, "rank_pattern": {"q_proj": 2}}], ids=str)
def test_outputs_and_gradients_are_those_of_the_merged_weights(base, config, tmp_path):
    save_adapter(load(base), tmp_path, **config)
    stage = tiny.load_stage(tmp_path)
    assert stage.at(TUNED).blocks[0].mlp.up_proj.forward.func is fused_lora._forward
    for point in (BASE, TUNED, MIDPOINT):
        expected = between(load(base), merged(load(base, tmp_path)), point)
        assert_same_function(stage.at(point).network, expected)
    documents = references.random_documents(9, 30, 17)
    references.assert_matches_autograd(Projector(stage.at(MIDPOINT)), expected, documents)


def test_two_adapters_each_have_their_own_scale(base, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    save_adapter(load(base), first)
    save_adapter(load(base), second, seed=1, target_modules=["q_proj"])
    expected = between(merged(load(base, first)), merged(load(base, first, second)))
    assert_same_function(tiny.load_stage(second, first).at(MIDPOINT).network, expected)
