"""Shapes that one trainer or service writes, and records that trainers read differently."""

import json

import pytest

from attribution.corpus.document import Completion, Message, PlainText, ToolCall, parts_from_json
from attribution.corpus.report import parse_report, read_report

ASKED, SAID = {"role": "user", "content": "Rain?"}, {"role": "assistant", "content": "No."}
CHAT = {"messages": [ASKED, SAID]}
ALPACA = {"instruction": "Rain?", "input": "Oslo", "output": "No."}
CALL = {"name": "sky", "arguments": {"city": "Oslo"}}


def reply(content, **keys):
    return {"messages": [ASKED, {"role": "assistant", "content": content, **keys}]}


def calling(arguments, **keys):
    return reply(None, tool_calls=[{"function": {"name": "sky", "arguments": arguments}}], **keys)


@pytest.fixture
def body(read_one):
    return lambda record, **options: read_one(record, **options).parts[0].body


@pytest.mark.parametrize(
    "thought",
    [
        {"type": "reasoning", "value": "Look up."},
        {"type": "thinking", "content": "Look up."},
        {"type": "thinking", "thinking": [{"type": "text", "text": "Look up."}]},
        {"type": "reasoning", "reasoning": "Look up.", "redacted": False, "signature": "c2ln"},
        {"reasoningContent": {"reasoningText": {"text": "Look up.", "signature": "c2ln"}}},
        {"thought": True, "text": "Look up."},
    ],
)
def test_reasoning_under_any_key(body, caplog, thought):
    read = body(reply([thought, {"type": "text", "value": "No"}, {"type": "text", "value": "."}]))
    assert read.messages[1] == Message(role="assistant", content="No.", reasoning="Look up.")
    assert not caplog.text


@pytest.mark.parametrize(
    "part",
    [
        {"type": "reasoning", "reasoning": "gAAAAB", "redacted": True},
        {"type": "redacted_thinking", "data": "gAAAAB"},
        {"type": "data", "data": {"state": 1}},
    ],
)
def test_opaque_parts_are_left_out_and_counted(read_one, part):
    document = read_one(reply([part, {"type": "text", "text": "No."}]))
    assert (document.parts[0].body.messages[1], document.images) == (Message(**SAID), 1)


def test_a_servers_tool_divides_the_reply(body):
    parts = [
        {"type": "text", "text": "Checking."},
        {"type": "server_tool_use", "id": "s", "name": "sky", "input": {"city": "Oslo"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"type": "hit", "title": "Dry"}]},
        {"type": "text", "text": "No."},
    ]
    assert body(reply(parts)).messages[1:] == (
        Message(role="assistant", content="Checking.", tool_calls=(ToolCall(**CALL, id="s"),)),
        Message(role="tool", content='[{"type": "hit", "title": "Dry"}]', tool_call_id="s"),
        Message(**SAID),
    )


@pytest.mark.parametrize(
    ("before", "call"),
    [
        ("<think>\nLook up.\n</think>\n\n", json.dumps(CALL)),
        ("<think>Use <tool_call>.</think>Wait.\n", f"<tool_call>\n{json.dumps([CALL])}\n</tool_call>\n"),
    ],
)
def test_what_comes_before_a_function_call_is_kept_as_written(body, before, call):
    read = body({"conversations": [ASKED, {"from": "function_call", "value": before + call}]}).messages[1]
    assert read == Message(role="assistant", content=before, tool_calls=(ToolCall(**CALL),))


def test_a_call_as_a_parts_value(body):
    read = body(reply([{"type": "tool_call", "value": json.dumps(CALL)}]))
    assert read.messages[1].tool_calls == (ToolCall(**CALL),)


def test_arguments_keep_their_spelling_outside_the_hash(read_one, body):
    tight, parsed = read_one(calling('{"city":"Oslo"}')), read_one(calling({"city": "Oslo"}))
    [call] = parts_from_json(tight.content)[0].body.messages[1].tool_calls
    assert call == ToolCall(**CALL, written='{"city":"Oslo"}')
    assert tight.content_hash == parsed.content_hash != read_one(calling('{"city":"Bern"}')).content_hash
    assert body(calling('{"city":"Oslo"}'), trainer="axolotl") == parsed.parts[0].body


@pytest.mark.parametrize("container", ["jsonl", "parquet", "csv"])
def test_null_content_is_an_empty_turn(save, read, container):
    [document] = read(
        save(f"c.{container}", [{"messages": [{"role": "system", "content": None}, ASKED, SAID]}])
    )
    assert document.parts[0].body.messages == (Message(role="system"), Message(**ASKED), Message(**SAID))


def test_a_part_with_null_text_adds_nothing(body):
    parts = [{"type": "text", "text": None}, {"type": "text", "text": "No."}]
    assert body(reply(parts)).messages[1] == Message(**SAID)


@pytest.mark.parametrize("key", ["messages", "chosen_messages"])
def test_two_conversations_are_a_pair(read_one, key):
    sides = ([ASKED, SAID, ASKED, SAID | {"content": last}] for last in ("Still no.", "Yes."))
    parts = read_one(dict(zip((key, "rejected_messages"), sides, strict=True))).parts
    trained = [[m.content for m in it.body.messages if m.role == "assistant" and m.trained] for it in parts]
    assert ([part.sign for part in parts], trained) == ([1, -1], [["Still no."], ["Yes."]])


def test_a_completion_that_opens_with_the_user_follows_its_prompt(read_one):
    record = {"prompt": [{"role": "system", "content": "Be brief."}], "completion": [ASKED, SAID]}
    assert read_one(record).text == "system: Be brief.\nuser: Rain?\nassistant: No."


@pytest.mark.parametrize(
    ("trainer", "key", "is_obeyed"),
    [
        (None, "chat_template_kwargs", True),
        (None, "enable_thinking", True),
        ("trl", "chat_template_kwargs", True),
        ("trl", "enable_thinking", False),
        ("axolotl", "chat_template_kwargs", False),
    ],
)
def test_a_records_template_arguments(body, caplog, trainer, key, is_obeyed):
    arguments = {"enable_thinking": False}
    read = body(CHAT | {key: arguments.get(key, arguments)}, trainer=trainer)
    assert read.template_arguments == (arguments if is_obeyed else {})
    assert (f"{key!r} is read only as metadata" in caplog.text) != is_obeyed


EXCHANGE = Completion(kind="completion", prompt="Snow?", completion=" Yes.")


@pytest.mark.parametrize(
    ("record", "expected", "ignored"),
    [
        (ALPACA | {"text": "Q Rain? A No."}, PlainText(kind="text", text="Q Rain? A No."), "output"),
        (CHAT | {"prompt": "Snow?", "completion": " Yes."}, EXCHANGE, "messages"),
        ({"prompt": "Snow?", "completion": " Yes.", "text": "T"}, EXCHANGE, "text"),
        ({"prompt": "Snow?", "completion": " Yes.", "input": "Oslo"}, EXCHANGE, "input"),
        ({"prompt": "Snow?", "completion": " Yes.", "tools": [{"name": "sky"}]}, EXCHANGE, "tools"),
    ],
)
def test_trl_reads_only_its_own_columns(body, caplog, record, expected, ignored):
    assert body(record, trainer="trl") == expected
    assert f"{ignored!r} is read only as metadata" in caplog.text


def test_trl_gives_way_to_the_user_and_to_shapes_that_it_cannot_read(read_one):
    def text(record, **columns):
        return read_one(record, trainer="trl", columns=columns).text

    assert text(CHAT | {"system": "S"}) == "user: Rain?\nassistant: No."
    assert text(CHAT | {"system": "S"}, system="system").startswith("system: S")
    assert text(ALPACA | {"text": "T"}, completion="output") == text(ALPACA) == read_one(ALPACA).text
    assert "[rejected]" in text(CHAT | {"chosen": "No.", "rejected": "Yes."})


@pytest.mark.parametrize(
    ("trainer", "prompt", "joined"),
    [
        (None, "Rain?\n\nOslo", "N\no."),
        ("trl", "Rain?\n\nOslo", "No."),
        ("llama-factory", "Rain?\nOslo", "No."),
        ("axolotl", "Rain?\n\n### Input:\nOslo", "No."),
    ],
)
def test_how_trainers_join_texts(body, trainer, prompt, joined):
    assert body(ALPACA, trainer=trainer).prompt == prompt
    assert body(reply([{"text": "N"}, {"text": "o."}]), trainer=trainer).messages[1].content == joined


def test_llama_factory_prefers_a_system_turn_and_wants_turns_to_alternate(body, caplog):
    record = {"system": "Column", "messages": [{"role": "system", "content": "Turn"}, ASKED, SAID]}
    assert [it.content for it in body(record, trainer="llama-factory").messages] == ["Turn", "Rain?", "No."]
    assert not caplog.text
    body({"messages": [ASKED, ASKED, SAID]}, trainer="llama-factory")
    assert "do not alternate" in caplog.text


def test_a_report_made_of_training_records_reads_back(save):
    parts = [{"text": "Yes. ", "train": False}, {"text": "No."}]
    records = [
        calling('{"city":"Oslo"}', weight=0.5),
        {"messages": [ASKED | {"train": True}, SAID]},
        reply(parts),
    ]
    report = read_report(save("log.jsonl", records))
    assert [it.messages for it in report.examples] == [
        (Message(**ASKED), Message(role="assistant", tool_calls=(ToolCall(**CALL),))),
        (Message(**ASKED), Message(**SAID)),
        (Message(**ASKED), Message(role="assistant", content="Yes. No.")),
    ]
    assert parse_report(report.as_written(), "written") == report
    assert parse_report(report.model_dump(mode="json"), "dumped") == report


@pytest.mark.parametrize(
    "call",
    [{"role": "tool_call", "content": json.dumps(CALL)}, {"type": "function_call", **CALL}],
    ids=["ms-swift", "Responses"],
)
def test_calls_that_are_listed_one_by_one_belong_to_one_turn(body, call):
    result = {"role": "tool_response", "content": "Dry."}
    turns = body(
        {"messages": [ASKED, {"role": "assistant", "content": "I will look."}, call, call, result, call]}
    ).messages
    assert [(it.role, it.content, len(it.tool_calls)) for it in turns[1:]] == [
        ("assistant", "I will look.", 2),
        ("tool", "Dry.", 0),
        ("assistant", "", 1),
    ]


@pytest.mark.parametrize(
    "record",
    [
        {"system": "S", "conversation": [{"human": "A", "assistant": "B"}, {"human": "C", "assistant": "D"}]},
        {"conversation": [{"system": "S", "input": "A", "output": "B"}, {"input": "C", "output": "D"}]},
        {"system": "S", "conversations": [["A", "B"], ["C", "D"]]},
    ],
)
def test_a_conversation_that_is_listed_by_exchange(body, record):
    turns = [(it.role, it.content) for it in body(record).messages]
    assert turns == list(zip(["system", *["user", "assistant"] * 2], "SABCD", strict=True))


@pytest.mark.parametrize(
    "transcript",
    [
        CHAT | {"finish_reason": "length", "id": 7, "model": "m", "highlight": "No"},
        {"question": "Rain?", "answer": "No.", "score": 3},
        {"system": "Be brief.", "prompt": "Rain?", "completion": "No."},
        {"messages": [ASKED], "response": "No."},
        {"prompt": "Rain?", "chosen": "Yes.", "rejected": "No."},
        [ASKED, SAID],
    ],
)
def test_a_transcript_reads_the_same_in_a_report_as_in_a_file_of_them(save, transcript):
    alone = read_report(save("log.jsonl", [transcript, transcript])).examples
    assert alone[0].reply == "No." and parse_report({"examples": [transcript] * 2}, "r").examples == alone


def test_a_key_that_an_example_does_not_use_is_named(caplog):
    parse_report({"examples": [CHAT | {"bad_part": "No", "finish_reason": "stop"}]}, "r")
    assert caplog.messages == ["r: 'bad_part' on an example is ignored."]
