"""The search by expected tokens, against sums written out by hand."""

import math

import numpy as np
import pytest
import torch

import attribution
import tiny
from attribution.behaviour.likelihood import expected_tokens
from attribution.models.generation import asking
from attribution.models.interpolation import TUNED
from attribution.retrieval import tokens
from attribution.store.build import Build
from attribution.store.home import Home


@pytest.fixture(scope="module")
def tokenizer():
    return tiny.tokenizer()


def test_expected_tokens_are_the_models_own_distributions_weighed(tmp_path):
    model = tiny.load_stage(tiny.save_model(tmp_path, max_position_embeddings=1024)).at(TUNED)
    transcript = model.encoder.encode_example(asking("Why?").with_reply("~^" * 150))  # Two chunks of logits.
    weights = torch.rand(len(transcript.behaviour), generator=torch.Generator().manual_seed(0))
    logits = model.network(torch.tensor([transcript.ids])).logits[0].detach()
    wanted = weights @ logits[[position - 1 for position in transcript.behaviour]].softmax(1)
    torch.testing.assert_close(expected_tokens(model, transcript, weights.tolist()), wanted)


def test_a_token_counts_if_the_examples_agree_on_it_and_the_corpus_lacks_it(tokenizer):
    agreed, lone, common = (tokenizer.encode(it, add_special_tokens=False)[0] for it in "~^|")
    expected = np.zeros((2, len(tokenizer)), np.float32)
    expected[:, [agreed, common]], expected[0, lone] = 0.25, 0.25
    weights = tokens.token_weights(expected, ["||||"], tokenizer)
    assert weights[agreed] == pytest.approx(math.log(0.2501 / 1e-4))
    assert weights[lone] == pytest.approx(weights[agreed] / 2)
    assert set(np.flatnonzero(weights)) == {agreed, lone}


@pytest.mark.parametrize("spare", [-5, 5])
def test_a_model_may_have_more_rows_than_its_tokenizer_has_tokens_or_fewer(tokenizer, spare):
    expected = np.ones((1, len(tokenizer) + spare), np.float32)
    weights = tokens.token_weights(expected, [""], tokenizer)
    assert (weights[len(tokenizer) - 1] > 0) == (spare > 0) and weights[0] > 0


def test_documents_come_by_their_best_stretch(case, tmp_path, tokenizer, monkeypatch):
    filler = " and then" * 40
    replies = {
        "buried": f"{filler}~^~^{filler}",
        "short": "~^~",
        "spread": filler.join("~^~^~"),
        "none": "No.",
    }
    corpus = tiny.write_jsonl(
        tmp_path / "c.jsonl", [tiny.chat("Hi", it, id=id) for id, it in replies.items()]
    )
    attribution.index(corpus, home=tmp_path / "home", **case.options)
    build = Build.current(Home.at(tmp_path / "home"))
    ids = dict(build.select("SELECT content_hash, doc_id FROM documents"))
    weights = np.zeros(len(tokenizer), np.float32)
    weights[tokenizer.encode("~^", add_special_tokens=False)] = 1

    def found(where=None):
        return [
            ids[key] for key in tokens.richest_in(build, weights, tokenizer, 9, where and build.keys(where))
        ]

    assert found() == ["buried", "short", "spread"]
    assert found("doc_id != 'short'") == ["buried", "spread"]
    lengths = build.select("SELECT length(text) FROM documents ORDER BY content_hash")
    monkeypatch.setattr(tokens, "MOST_CHARACTERS", lengths[0][0] + lengths[1][0])
    assert set(found()) == {ids[key] for key in sorted(ids)[:2]} - {"none"}
    assert found("doc_id = 'short'") == ["short"]  # Only the eligible count towards the limit.
