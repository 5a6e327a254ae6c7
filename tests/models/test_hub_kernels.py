"""By default transformers replaces a model's layers, on a GPU, with code that it downloads."""

import pytest
from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoModelForSequenceClassification

import tiny
from attribution.models.embedder import Embedder
from attribution.models.entailment import EntailmentReader
from attribution.models.interpolation import TUNED
from attribution.models.judge import Judge


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)

    def save(kind, family, **shape):
        words = tiny.tokenizer(None, pad_token=tiny.SPECIAL_TOKENS[0])
        config = AutoConfig.for_model(family, vocab_size=len(words), **shape)
        kind.from_config(config).save_pretrained(tmp_path / family)
        words.save_pretrained(tmp_path / family)
        return str(tmp_path / family)

    return save


def test_no_model_is_loaded_with_kernels_from_the_hub(base, saved, tmp_path):
    t5 = saved(AutoModelForSeq2SeqLM, "t5", d_model=16, d_ff=32, num_layers=1, decoder_start_token_id=0)
    labels = {0: "entailment", 1: "contradiction"}
    bert = saved(AutoModelForSequenceClassification, "bert", **tiny.SHAPE, id2label=labels)
    assert AutoModel.from_pretrained(base).use_kernels
    networks = [
        tiny.load_stage(base).at(TUNED).network,
        Embedder(str(tiny.save_embedder(tmp_path / "embedder")))._model[0].auto_model,
        Judge(t5)._encoder_decoder[1],
        EntailmentReader(bert)._model.model,
    ]
    assert [network.use_kernels for network in networks] == [False] * 4
