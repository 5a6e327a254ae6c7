"""A `text` column that holds conversations which the chat template has already rendered."""

import pytest

import templates
import tiny
from attribution.core.settings import LossSettings
from attribution.corpus.document import Chat, PlainText
from attribution.tokenization.encoding import Encoder
from attribution.trainers.record import RunFiles
from attribution.trainers.trl import read_record

CHAT = Chat(kind="chat", **tiny.chat("Name a fish.", "Carp.", "Another?", "Perch."))


def as_text(encoder):
    return PlainText(kind="text", text=encoder.renderer.render(CHAT).text)


def trained(encoder, body):
    sequence = encoder.encode_whole(body)
    return encoder.decode([token for token, on in zip(sequence.ids, sequence.weights, strict=True) if on])


@pytest.mark.parametrize("style", ["chatml", "llama", "qwen", "gemma", "mistral"])
@pytest.mark.parametrize("train_on", ["assistant", "last"])
def test_it_is_masked_as_its_conversation_is(style, train_on):
    encoder = templates.encoder(style, train_on=train_on)
    assert trained(encoder, as_text(encoder)) == trained(encoder, CHAT)


@pytest.mark.parametrize(
    ("arguments_class", "starts", "notice"),
    [("trl.SFTConfig", 2, "saw it twice"), ("UnslothSFTTrainer.UnslothSFTConfig", 1, "--train-on assistant")],
)
def test_trl_starts_it_twice_and_unsloth_may_have_masked_it(tmp_path, arguments_class, starts, notice):
    plain = templates.encoder("llama")
    words, body = plain.tokenizer, as_text(plain)
    record = read_record(
        RunFiles((tmp_path,), tmp_path, arguments_class, {}, None, {"text": body.text}, lambda: words)
    )
    assert [notice in it for it in record.notices] == [True]
    assert (
        Encoder(words, LossSettings(**record.loss)).encode_whole(body).ids.count(words.bos_token_id) == starts
    )
