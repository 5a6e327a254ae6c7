import pytest
import torch

import tiny
from attribution.demo import corpus as demo
from attribution.explanations.logit_lens import lens_tokens
from attribution.models.generation import asking, generate_replies
from attribution.nla import patching
from attribution.nla.own.readouts import TokenTexts

FAMILIES = {
    "llama": {},
    "gpt2": {},
    "gemma2": {"head_dim": 12, "num_key_value_heads": 2, "tie_word_embeddings": False},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_patched_state_begins_what_its_own_prompt_would(family, tmp_path, monkeypatch):
    model = tiny.load_stage(tiny.save_model(tmp_path, family, initializer_range=0.3, **FAMILIES[family])).at(
        1
    )
    prompts = [asking(fact.question) for fact in demo.FACTS[:12]]
    monkeypatch.setattr(patching, "MOST_TOKENS", 1)
    texts = patching.patched_texts(model, list(map(model.encoder.prompt_ids, prompts)), torch.zeros(12))
    replies = [" ".join(it.text.replace("\ufffd", "").split()) for it in generate_replies(model, prompts, 1)]
    assert texts == replies and len(set(texts)) > 1


def test_the_blank_chats_own_state_changes_nothing(case, monkeypatch):
    model, blank = tiny.load_stage(case.model).at(1), asking(patching.BLANK_MESSAGE)
    monkeypatch.setattr(patching, "COPIES", 1)
    [text] = patching.patched_texts(model, [model.encoder.prompt_ids(blank)], torch.zeros(1))
    assert text == generate_replies(model, [blank], patching.MOST_TOKENS)[0].text.strip()


def test_the_logit_lens_is_the_final_norm_and_the_output_layer(case):
    model = tiny.load_stage(case.base).at(1)
    tuned, base = torch.randn(2, 3, 48, generator=torch.Generator().manual_seed(0))
    difference = tuned / tuned.norm(dim=1, keepdim=True) - base / base.norm(dim=1, keepdim=True)
    best = model.network.lm_head(model.network.model.norm(difference)).argmax(1).tolist()
    texts = TokenTexts(model.encoder.tokenizer)
    assert [row[0] for row in lens_tokens(model, tuned, base)] == [texts[token] for token in best]


def test_each_row_keeps_its_own_state_when_the_batch_is_halved(tmp_path):
    model = tiny.load_stage(tiny.save_model(tmp_path, initializer_range=0.3)).at(1)
    prefixes, refused = [[5, token] for token in range(300, 305)], []
    expected = patching.patched_texts(model, prefixes, torch.zeros(5))

    def cramped(_, inputs):
        if len(inputs[0]) > 2:
            refused.append(len(inputs[0]))
            raise torch.OutOfMemoryError

    model.blocks[1].mlp.register_forward_pre_hook(cramped)
    assert patching.patched_texts(model, prefixes, torch.zeros(5)) == expected
    assert refused == [5] and len(set(expected)) == 5
