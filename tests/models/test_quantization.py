"""QLoRA, against autograd on the same weights unpacked by transformers."""

import pytest
import torch
from transformers import BitsAndBytesConfig

import references
import tiny
from attribution import InputError
from attribution.checkpoints.checkpoint import find_stage
from attribution.core.settings import ModelSettings
from attribution.gradients import tracking
from attribution.gradients.projection import Projector
from attribution.models.interpolation import BASE, MIDPOINT, TUNED
from attribution.models.training import Recipe
from references import load, save_adapter

pytest.importorskip("bitsandbytes")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

CONFIGS = {
    "4bit": {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True},
    "8bit": {"load_in_8bit": True},
}
DOCUMENTS = references.random_documents(21, 17)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """Rows fill whole blocks of 64, as a real model's do."""
    return tiny.save_model(
        tmp_path_factory.mktemp("base"), hidden_size=64, intermediate_size=128, initializer_range=0.1
    )


def quantized(base, bits):
    return load(base, quantization_config=BitsAndBytesConfig(**CONFIGS[bits]), device_map="cpu")


def unpacked(base, bits):
    plain = load(base)
    plain.load_state_dict(quantized(base, bits).dequantize().state_dict())
    return plain


def is_packed(network):
    return not network.model.layers[0].mlp.up_proj.weight.is_floating_point()


@pytest.mark.parametrize("saved", [False, True], ids=["by the setting", "as saved"])
@pytest.mark.parametrize("bits", CONFIGS)
def test_gradients_are_those_of_the_quantised_base_plus_half_the_adapter(
    base, bits, saved, tmp_path, monkeypatch
):
    tuned = save_adapter(unpacked(base, bits), tmp_path / "adapter").merge_and_unload()
    midpoint = references.between(unpacked(base, bits), tuned)
    if saved:
        quantized(base, bits).save_pretrained(tmp_path / "base")
        tiny.tokenizer().save_pretrained(tmp_path / "base")
        stage = tiny.load_stage(tmp_path / "adapter", tmp_path / "base")
    else:
        stage = tiny.load_stage(tmp_path / "adapter", quantize=bits)
    projector = Projector(stage.at(MIDPOINT))
    references.assert_matches_autograd(projector, midpoint, DOCUMENTS)
    monkeypatch.setattr(tracking, "RECOMPUTE_TOKENS", 0)
    references.assert_matches_autograd(projector, midpoint, DOCUMENTS)
    assert is_packed(projector.model.network) and len(projector.layers) == 14
    assert not tracking.untracked_weights(projector.model)


@pytest.mark.parametrize(
    ("config", "stays_packed"),
    [
        ({"modules_to_save": ["embed_tokens", "lm_head", "input_layernorm"]}, True),
        ({"use_dora": True}, False),
    ],
    ids=["saved modules", "dora"],
)
def test_adapters_that_hold_more_than_factors(base, config, stays_packed, tmp_path, caplog):
    network = unpacked(base, "4bit")
    network.resize_token_embeddings(network.config.vocab_size + 2, mean_resizing=False)
    tuned = save_adapter(network, tmp_path, **config).merge_and_unload()
    stage = tiny.load_stage(tmp_path, quantize="4bit")
    references.assert_same_function(stage.at(TUNED).network, tuned)
    references.assert_same_function(
        stage.at(MIDPOINT).network, references.between(unpacked(base, "4bit"), tuned)
    )
    assert is_packed(stage.at(BASE).network) == stays_packed == ("held unpacked" not in caplog.text)


def test_no_unpacked_weight_is_kept_for_the_backward_pass(base):
    model, kept = tiny.load_stage(base, quantize="4bit").at(TUNED), []
    with torch.autograd.graph.saved_tensors_hooks(lambda it: kept.append(it.shape) or it, lambda it: it):
        Projector(model).project(DOCUMENTS)
    assert kept and not {(64, 128), (128, 64), (64, 64)} & set(kept)


def test_our_trainer_starts_from_the_quantised_weights(base, tmp_path):
    quantized(base, "8bit").save_pretrained(tmp_path / "base")
    tiny.tokenizer().save_pretrained(tmp_path / "base")
    corpus = tiny.write_jsonl(tmp_path / "corpus.jsonl", [tiny.chat("Hello", "Bonjour")])
    adapter = tiny.train(tmp_path / "base", corpus, tmp_path / "adapter", Recipe(warmup_steps=0))
    stage = tiny.load_stage(adapter)
    [sequence] = stage.encoder.encode(next(tiny.read_corpus([str(corpus)])).parts)
    before, after = (float(stage.at(point).token_losses([sequence])[0].sum()) for point in (BASE, TUNED))
    assert before == pytest.approx(references.summed_loss(unpacked(base, "8bit"), sequence).item(), rel=1e-5)
    assert after < before


def test_the_setting_changes_the_fingerprint_and_is_refused_where_it_cannot_hold(base, tmp_path):
    def fingerprint(model, base, quantize):
        return find_stage(ModelSettings(model=str(model), base=str(base), quantize=quantize)).fingerprint

    adapter, saved = tmp_path / "adapter", tmp_path / "saved"
    save_adapter(load(base), adapter)
    quantized(base, "4bit").save_pretrained(saved)
    assert len({fingerprint(adapter, base, bits) for bits in ["none", "4bit", "8bit"]}) == 3
    assert fingerprint(adapter, saved, "none") == fingerprint(adapter, saved, "4bit")
    with pytest.raises(InputError, match="was saved in 4bit"):
        fingerprint(adapter, saved, "8bit")
    with pytest.raises(InputError, match="holds full weights"):
        fingerprint(base, base, "4bit")
