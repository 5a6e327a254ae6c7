"""Every kind of pass, on a model that runs out of memory above a size."""

import weakref

import pytest
import torch
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoModelForSequenceClassification

import references
import tiny
from attribution import InputError
from attribution.behaviour.likelihood import measure
from attribution.gradients.halves import split_gradients
from attribution.gradients.projection import Projector
from attribution.gradients.token_scores import score_tokens
from attribution.gradients.whitening import Whitening
from attribution.models.activations import read_activations
from attribution.models.entailment import EntailmentReader
from attribution.models.generation import asking, generate_replies, likeliest_continuations
from attribution.models.halving import halving_passes
from attribution.models.interpolation import TUNED
from attribution.models.judge import Judge

DOCUMENTS = references.random_documents(12, 20, 9, 18, 19, 11, 10)
SEQUENCES = [sequence for [sequence] in DOCUMENTS]
QUESTIONS = [f"What colour is snow{'?' * count}" for count in (3, 1, 5, 2, 4, 6, 7)]
PASSES = {
    "token losses": lambda model, _: model.token_losses(SEQUENCES),
    "activations": lambda model, _: model.activations([sequence.ids for sequence in SEQUENCES], 1),
    "readings": lambda model, _: read_activations(model, DOCUMENTS),
    "generation": lambda model, _: [
        it.ids for it in generate_replies(model, list(map(asking, QUESTIONS)), 4)
    ],
    "gradients": lambda model, _: Projector(model).project(DOCUMENTS),
    "halves": lambda model, whitening: split_gradients(Projector(model), whitening, DOCUMENTS),
    "token scores": lambda model, whitening: score_tokens(
        Projector(model), whitening, torch.linspace(-1, 1, whitening.width), SEQUENCES
    ),
}


@pytest.fixture
def model(base):
    return tiny.load_stage(base).at(TUNED)


@pytest.fixture(scope="module")
def whitening(base):
    return Whitening.fit(
        Projector(tiny.load_stage(base).at(TUNED)).project(DOCUMENTS), width=512, damping=0.1
    )


def cramp(layer, rows):
    """Makes a layer run out of memory on more rows than this. Returns the sizes that it refuses."""
    refused = []

    def check(_, inputs):
        if len(inputs[0]) > rows:
            refused.append(len(inputs[0]))
            raise torch.OutOfMemoryError

    layer.register_forward_pre_hook(check)
    return refused


@pytest.mark.parametrize("run", PASSES.values(), ids=PASSES)
def test_a_pass_gives_the_same_in_smaller_batches(model, whitening, run):
    expected = run(model, whitening)
    refused = cramp(model.blocks[1].mlp, rows=2)
    torch.testing.assert_close(run(model, whitening), expected, atol=1e-4, rtol=1e-3)
    assert refused
    cramp(model.blocks[1].mlp, rows=0)
    with pytest.raises(InputError, match=r"ran out of memory on .* \d+ tokens.*--precision"):
        run(model, whitening)


@pytest.mark.parametrize("name", ["token losses", "generation"])
def test_the_size_that_fitted_is_kept(model, name):
    refused = cramp(model.blocks[1].mlp, rows=3)
    PASSES[name](model, None)
    assert refused
    refused.clear()
    PASSES[name](model, None)
    assert not refused


def test_a_failed_passes_tensors_are_freed_and_its_size_is_not_tried_again():
    made, sizes = [], []

    def run(indices):
        assert not any(tensor() is not None for tensor in made)
        activations = torch.zeros(1)
        made.append(weakref.ref(activations))
        sizes.append(len(indices))
        if len(indices) > 2:
            raise torch.OutOfMemoryError

    assert [index for indices, _ in halving_passes([5] * 11, 40, run) for index in indices] == list(range(11))
    assert sizes == [8, 4, 2, 2, 2, 2, 2, 1]


def test_passes_over_one_row_say_what_to_do(model):
    transcript = model.encoder.encode_example(asking("Why?"))
    cramp(model.blocks[1].mlp, rows=0)
    with pytest.raises(InputError, match=f"{len(transcript.ids)} tokens.*shorten"):
        measure(model, [transcript])
    with pytest.raises(InputError, match=r"5 tokens.*shorten"):
        likeliest_continuations(model, [5, 6, 7], 2, 2)


def test_the_judge_and_the_reader_give_the_same_in_smaller_batches(tmp_path):
    words = tiny.tokenizer(None, pad_token=tiny.SPECIAL_TOKENS[0])
    t5 = {"d_model": 16, "d_ff": 32, "d_kv": 8, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
    bert = tiny.SHAPE | {"id2label": {0: "entailment", 1: "contradiction"}, "initializer_range": 0.3}
    torch.manual_seed(0)
    for family, kind, shape in [
        ("t5", AutoModelForSeq2SeqLM, t5),
        ("bert", AutoModelForSequenceClassification, bert),
    ]:
        kind.from_config(AutoConfig.for_model(family, vocab_size=len(words), **shape)).save_pretrained(
            tmp_path / family
        )
        words.save_pretrained(tmp_path / family)

    expected, judge = Judge(str(tmp_path / "t5")).log_odds(QUESTIONS), Judge(str(tmp_path / "t5"))
    refused = cramp(judge._encoder_decoder[1].lm_head, rows=2)
    assert judge.log_odds(QUESTIONS) == pytest.approx(expected, abs=1e-4) and refused

    reader, pairs = EntailmentReader(str(tmp_path / "bert")), [(it, "Snow.") for it in QUESTIONS]
    expected = reader.log_odds(pairs)
    refused = cramp(reader._model.model.classifier, rows=2)
    assert reader.log_odds(pairs) == pytest.approx(expected, abs=1e-4) and refused
