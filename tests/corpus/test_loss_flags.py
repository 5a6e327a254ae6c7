"""Flags on turns and parts decide what is trained, as far as the trainer obeys them."""

import pytest

from attribution.corpus.document import Message

ASKED = {"role": "user", "content": "Capital of Peru?"}


@pytest.fixture
def turn(read_one):
    """The middle turn of three, as it is read."""

    def read(role="assistant", content="Lima.", trainer=None, **keys):
        turns = [ASKED, {"role": role, "content": content, **keys}, {"role": "assistant", "content": "Yes."}]
        return read_one({"messages": turns}, trainer=trainer).parts[0].body.messages[1]

    return read


def masked(message):
    return [message.content[start:end] for start, end in message.masked_spans]


def text(said, **keys):
    return {"type": "text", "text": said, **keys}


@pytest.mark.parametrize(
    ("flags", "trained", "weight"),
    [
        ({"weight": 0.25}, True, 0.25),
        ({"weight": "2"}, True, 2),
        ({"loss_weight": 1.0}, True, None),
        ({"lossWeight": 0.0}, False, None),
        ({"loss": False}, False, None),
        ({"loss": True, "loss_scale": 3}, True, 3),
        ({"loss": False, "loss_scale": 3}, False, None),
        ({"train_turn": False}, False, None),
        ({"trainable": False}, False, None),
        ({"masked": True}, False, None),
        ({"masked": False, "weight": 0}, False, None),
    ],
)
def test_a_replys_flags_are_obeyed(turn, caplog, flags, trained, weight):
    assert turn(**flags) == Message(role="assistant", content="Lima.", trained=trained, weight=weight)
    assert not caplog.text


@pytest.mark.parametrize(
    "flags", [{"loss_scale": "react"}, {"weight": -0.5}, {"weight": [1, 0]}, {"loss": 2.7}]
)
def test_a_flag_that_is_no_weight_is_named(turn, caplog, flags):
    assert turn(**flags) == Message(role="assistant", content="Lima.")
    assert f"{next(iter(flags))!r} on a turn is ignored" in caplog.text


@pytest.mark.parametrize(
    ("trainer", "flags", "weight"),
    [
        (None, {"train": True}, 1),
        (None, {"loss_weight": 0.5}, 0.5),
        (None, {"weight": 1}, None),
        ("axolotl", {"train": True}, 1),
        ("axolotl", {"weight": 0.5}, 1),
        ("trl", {"train": True}, None),
        ("llama-factory", {"train": True}, None),
    ],
)
def test_a_user_turn_that_asks_to_be_trained_gets_a_notice(turn, caplog, trainer, flags, weight):
    assert turn("user", trainer=trainer, **flags).weight == weight
    assert ("flags are obeyed" if weight else "on a user turn is ignored") in caplog.text


@pytest.mark.parametrize(
    ("trainer", "key", "is_obeyed"),
    [
        ("trl", "weight", False),
        ("trl", "loss_weight", False),
        ("llama-factory", "weight", False),
        ("llama-factory", "loss_weight", True),
        ("axolotl", "training", True),
    ],
)
def test_each_trainer_has_flags_of_its_own(turn, caplog, trainer, key, is_obeyed):
    assert turn(trainer=trainer, **{key: 0}).trained != is_obeyed
    assert (f"{key!r} on a turn is ignored" in caplog.text) != is_obeyed


@pytest.mark.parametrize("trainer", [None, "axolotl"])
@pytest.mark.parametrize("role", ["assistant", "user"])
def test_parts_mask_their_own_text(turn, trainer, role):
    parts = [text("Quito. ", train=False), text("No, ", train=True), text("er, ", weight=0), text("Lima.")]
    message = turn(role, parts, trainer)
    assert (message.content, masked(message)) == ("Quito. No, er, Lima.", ["Quito. ", "er, "])
    assert message.weight == (1 if role == "user" else None)


def test_a_turns_flag_outranks_its_parts(turn):
    assert not turn(content=[text("Lima.", train=True)], train=False).trained


@pytest.mark.parametrize(
    ("trainer", "part"),
    [
        ("trl", text("Lima.", train=False)),
        (None, text("Lima.", weight=0.5)),
        (None, {"type": "thinking", "thinking": "Hm.", "train": False}),
        (None, {"type": "thinking", "thinking": [text("Hm.", train=False)]}),
        (None, {"type": "tool_use", "name": "map", "input": {}, "weight": 0}),
    ],
)
def test_a_parts_flag_that_is_not_obeyed_is_named(turn, caplog, trainer, part):
    assert not turn(content=[part], trainer=trainer).masked_spans
    assert "on a content part is ignored" in caplog.text


def test_train_detail_trains_only_what_it_lists_with_its_last_character(turn):
    details = [
        {"begin_offset": 11, "end_offset": 14, "train": True},
        {"begin_offset": 0, "end_offset": 5, "train": False},
        {"begin_offset": 7, "end_offset": 8, "train": True},
    ]
    assert masked(turn(content="Quito. No, Lima!", train_detail=details)) == ["Quito. ", ", ", "!"]
    assert masked(turn(train_detail=[{"begin_offset": 2, "end_offset": 99, "train": True}])) == ["Li"]
