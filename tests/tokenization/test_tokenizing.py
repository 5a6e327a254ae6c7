"""Tokenizing in pieces gives what the tokenizer gives for the whole text."""

import pytest

import templates
from attribution.demo import corpus as demo
from attribution.tokenization import tokenizing

TEXT = "\n".join(
    f"{text} 語🙂  <|im_end|>" for _, *turns in list(demo.conversations())[:40] for text in turns
)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(tokenizing, "PIECE", 101)
    monkeypatch.setattr(tokenizing, "OVERLAP", 32)


@pytest.mark.parametrize("length", [0, 1, 100, 101, 102, 202, len(TEXT)])
def test_the_pieces_join_up(length):
    tokenizer = templates.encoder("llama").tokenizer
    whole, tokens = (
        tokenizer(TEXT[:length], return_offsets_mapping=True),
        tokenizing.tokenize(tokenizer, TEXT[:length], True),
    )
    assert tokens.ids == whole["input_ids"] and tokens.ids[0] == tokenizer.bos_token_id
    assert list(zip(tokens.starts, tokens.ends, strict=True)) == whole["offset_mapping"]


def test_it_stops_once_it_has_enough():
    tokenizer = templates.encoder("llama").tokenizer
    ids = tokenizing.tokenize(tokenizer, TEXT, True, enough=50).ids
    assert 50 < len(ids) < 250 and ids == tokenizer(TEXT)["input_ids"][: len(ids)]
