"""Whatever reading passes over, and training may not have, is named once."""

import pytest

ASKED, SAID = {"role": "user", "content": "Name a moon."}, {"role": "assistant", "content": "Titan."}
CHAT = {"messages": [ASKED, SAID]}
ALPACA = {"instruction": "Name a moon.", "input": "", "output": "Titan."}


def test_an_unknown_key_is_named_once_at_its_first_place(save, read, caplog):
    odd = {"messages": [ASKED, SAID | {"zing": False}]}
    assert len({it.content_hash for it in read(save("c.jsonl", [CHAT, odd, odd]))}) == 1
    [notice] = caplog.messages
    assert "c.jsonl, line 2: 'zing' on a turn is ignored" in notice and "input_ids and labels" in notice


@pytest.mark.parametrize(
    ("keys", "notice"),
    [
        ({"channel": "analysis"}, "'channel' on a turn"),
        ({"thinking": True}, "'thinking' on a turn"),
        ({"mask_after_id": 3}, "'mask_after_id' on a turn"),
        ({"value": "Io."}, "'value' on a turn"),
        ({"content": [{"type": "text", "text": "Titan.", "zing": 0}]}, "'zing' on a content part"),
        ({"content": [{"type": "reasoning", "steps": "Saturn's."}]}, "'steps' on a content part"),
        ({"tool_calls": [{"function": {"name": "f"}, "zing": 1}]}, "'zing' on a tool call"),
        ({"tool_calls": [{"function": {"name": "f", "zing": 1}}]}, "'zing' on a tool call"),
        ({"content": [{"text": "Ti"}, {"text": "tan."}]}, "joined by line breaks"),
    ],
)
def test_keys_inside_a_turn(read_one, caplog, keys, notice):
    read_one({"messages": [ASKED, SAID | keys]})
    assert notice in caplog.text


@pytest.mark.parametrize(
    ("record", "notice"),
    [
        (ALPACA | {"text": "Q: Name a moon. A: Titan."}, "--column text=text"),
        (CHAT | {"formatted": "USER Name a moon. BOT Titan."}, "--column text=formatted"),
        (CHAT | {"flat": "<|user|>Name one.<|end|>"}, "--column text=flat"),
        (CHAT | {"second": [ASKED, SAID]}, "--column messages=second"),
        (CHAT | {"extra": {"turns": [ASKED, SAID]}}, "--column messages=extra.turns"),
        (CHAT | {"prompt": "Name a moon.", "completion": "Io."}, "--column completion=completion"),
        (CHAT | {"context": "Of Saturn."}, "'context' is read only as metadata"),
        (CHAT | {"sampleWeight": 0}, "'sampleWeight' is read only as metadata"),
        (CHAT | {"train": False}, "'train' is read only as metadata"),
        (CHAT | {"meta": {"loss_mask": [0, 1]}}, "'meta.loss_mask' is read only as metadata"),
        ({"input_ids": [1, 2], "loss_weights": [0, 0.5]}, "'loss_weights' is read only as metadata"),
    ],
)
def test_fields_of_a_record(read_one, caplog, record, notice):
    read_one(record)
    assert notice in caplog.text


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [ASKED | {"id": "m1", "created_at": 5}, SAID | {"model": "m", "refusal": None}]},
        {"messages": [ASKED, SAID | {"content": [{"text": "Titan.", "cache_control": {"type": "x"}}]}]},
        CHAT
        | {"prompt": "Name a moon.", "topic": "space", "constraints": 2, "gloss": "a", "trained_on": True},
        CHAT | {"weight": None, "rejected_messages": []},
        ALPACA,
        {"text": "Titan is a moon.", "label": 0},
        CHAT | {"input_ids": [1, 2], "text": "Titan."},
    ],
)
def test_harmless_fields_get_no_notice(read_one, caplog, record):
    read_one(record)
    assert not caplog.text
