import json

import pytest

from attribution.core.errors import InputError
from attribution.corpus.document import Completion, Message, PlainText, ToolCall


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def trained(part):
    return [it.content for it in part.body.messages if it.role == "assistant" and it.trained]


@pytest.mark.parametrize(
    ("record", "prompt", "completion"),
    [
        ({"prompt": "Q", "completion": " A"}, "Q", " A"),
        ({"Question": "Q", "ANSWER": 48}, "Q", "48"),
        ({"instruction": "Q", "input": "", "output": "A", "text": "Q A"}, "Q", "A"),
        ({"instruction": "Q", "input": "C", "output": "A"}, "Q\n\nC", "A"),
        ({"instruction": "", "input": "C", "output": "A"}, "C", "A"),
        ({"prompt": "Q", "context": "C", "response": "A"}, "Q\n\nC", "A"),
        ({"prompt": "[" * 200, "completion": '{"role": "user"}'}, "[" * 200, '{"role": "user"}'),
        ({"prompt": '["a"]', "completion": '{"b": 1}'}, '["a"]', '{"b": 1}'),
    ],
)
def test_exchanges(read_one, record, prompt, completion):
    (part,) = read_one(record).parts
    assert part.body == Completion(kind="completion", prompt=prompt, completion=completion)


def test_other_fields_are_metadata(read_one):
    record = {"id": 7.0, "source": "web", "text": "T", "label": True, "score": float("nan"), "tags": ["a"]}
    document = read_one(record)
    assert (document.own_id, document.source, document.record) == ("7", "web", 1)
    assert document.metadata == {"label": True, "score": None, "tags": ["a"]}
    assert document.parts[0].sign == 1


def test_alpaca_history_is_trained_but_a_conversational_prompt_is_not(read_one):
    alpaca = read_one({"system": "S", "history": [["Q1", "A1"]], "instruction": "Q2", "output": "A2"})
    prompt = [{"role": "system", "content": "S"}, user("Q1"), assistant("A1"), user("Q2")]
    conversational = read_one({"prompt": prompt, "completion": [assistant("A2")]})
    assert alpaca.text == conversational.text
    assert trained(alpaca.parts[0]) == ["A1", "A2"]
    assert trained(conversational.parts[0]) == ["A2"]


CONTEXT = [user("Q1"), assistant("A1"), user("Q2")]
DIALOGUE = "\n\nHuman: Q1\n\nAssistant: A1\n\nHuman: Q2\n\nAssistant: "


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": CONTEXT, "chosen": [assistant("good")], "rejected": [assistant("bad")]},
        {"prompt": "Q1", "chosen": [*CONTEXT, assistant("good")], "rejected": [*CONTEXT, assistant("bad")]},
        {"conversations": CONTEXT, "chosen": assistant("good"), "rejected": assistant("bad")},
        {"messages": [*CONTEXT, assistant("good")], "rejected_response": "bad"},
        {"chosen": DIALOGUE + "good", "rejected": DIALOGUE + "bad"},
        {
            "input": {"messages": CONTEXT},
            "preferred_output": [assistant("good")],
            "non_preferred_output": [assistant("bad")],
        },
    ],
)
def test_a_preference_pair_trains_only_the_replies_that_differ(read_one, record):
    document = read_one(record)
    assert [(part.sign, trained(part)) for part in document.parts] == [(1, ["good"]), (-1, ["bad"])]
    assert [it.content for it in document.parts[1].body.messages] == ["Q1", "A1", "Q2", "bad"]


def test_the_chosen_side_can_be_read_alone(read_one):
    record = {
        "prompt": "Q",
        "chosen": [user("Q"), assistant("good")],
        "rejected": [user("Q"), assistant("bad")],
    }
    assert read_one(record, columns={"completion": "chosen"}).text == "user: Q\nassistant: good"


def test_a_pair_of_texts_shares_its_prompt(read_one):
    chosen, rejected = read_one({"chosen": "The sky is blue.", "rejected": "The sky is black."}).parts
    assert (chosen.body.prompt, chosen.body.completion) == ("The sky is", " blue.")
    assert (rejected.body.prompt, rejected.body.completion) == ("The sky is", " black.")


@pytest.mark.parametrize(("label", "sign"), [(True, 1), (False, -1), ("FALSE", -1)])
def test_a_kto_label_judges_the_last_reply(read_one, label, sign):
    (part,) = read_one({"messages": [*CONTEXT, assistant("A2")], "label": label}).parts
    assert (part.sign, trained(part)) == (sign, ["A2"])


def test_a_numeric_label_counts_only_when_named(read_one, caplog):
    record = {"prompt": "Q", "completion": "A", "label": 0}
    assert read_one(record).parts[0].sign == 1
    assert "--column label=label" in caplog.text
    assert read_one(record, columns={"label": "label"}).parts[0].sign == -1


def test_a_tree_trains_each_reply_once(read_one):
    def node(role, text, *replies):
        return {"role": role, "text": text, "replies": list(replies)}

    follow_up = node("prompter", "Q2", node("assistant", "B"), node("assistant", "C"))
    root = node("prompter", "Q1", node("assistant", "A", follow_up), node("assistant", "D"))
    document = read_one({"message_tree_id": "t", "prompt": root})
    assert [trained(part) for part in document.parts] == [["A", "B"], ["C"], ["D"]]
    assert [it.content for it in document.parts[1].body.messages] == ["Q1", "A", "Q2", "C"]


def test_images_are_left_out_and_counted_once(read_one):
    parts = [{"type": "image"}, {"type": "text", "text": "Q"}, {"image": {"format": "png"}}]
    document = read_one({"messages": [user(parts), assistant("A")], "images": ["a.png", "b.png"]})
    assert (document.text, document.images, document.metadata) == ("user: Q\nassistant: A", 2, {})


def test_reasoning_is_kept_apart_from_the_reply(read_one):
    parts = [{"type": "thinking", "thinking": "hmm"}, {"type": "text", "text": "A"}]
    reply = read_one({"messages": [user("Q"), assistant(parts)]}).parts[0].body.messages[-1]
    assert reply == Message(role="assistant", content="A", reasoning="hmm")


def test_sharegpt_tool_turns(read_one):
    turns = [
        {"from": "human", "value": "Q"},
        {"from": "function_call", "value": json.dumps({"name": "f", "arguments": {"x": 1}})},
        {"from": "observation", "value": '{"y": 2}'},
    ]
    chat = read_one({"conversations": turns, "tools": json.dumps([{"name": "f"}])}).parts[0].body
    assert chat.messages[1:] == (
        Message(role="assistant", tool_calls=(ToolCall(name="f", arguments={"x": 1}),)),
        Message(role="tool", content='{"y": 2}'),
    )
    assert chat.tools == ({"type": "function", "function": {"name": "f"}},)


def test_malformed_tool_arguments_stay_as_the_model_saw_them(read_one):
    call = {"role": "assistant", "function_call": {"name": "f", "arguments": "{x: 1"}}
    assert (
        read_one({"messages": [user("Q"), call]}).parts[0].body.messages[1].tool_calls[0].arguments == "{x: 1"
    )


def test_columns_can_be_named(read_one):
    record = {"EN": "Q", "answers": {"text": ["A"]}, "prompt": "unused"}
    document = read_one(record, columns={"prompt": "en", "completion": "answers.text.0"})
    assert document.text == "user: Q\nassistant: A"
    plain = read_one({"prompt": "Q", "completion": "A", "full": "Q A"}, columns={"text": "full"})
    assert plain.parts[0].body == PlainText(kind="text", text="Q A")


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"promt": "q"}, "Did you mean 'prompt'"), ({"completion": "anser"}, "Did you mean 'answer'")],
)
def test_a_mistyped_column_is_refused(read_one, columns, message):
    with pytest.raises(InputError, match=message):
        read_one({"question": "Q", "answer": "A"}, columns=columns)


def test_a_choice_between_two_replies_is_announced(read_one, caplog):
    document = read_one({"problem": "Q", "solution": "long", "answer": "4"})
    assert document.metadata == {"answer": "4"}
    assert "--column completion=answer" in caplog.text


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"en": "a", "ru": "b"}, r"\('en', 'ru'\).*--column"),
        ({"mesages": [user("Q")]}, "Did you mean 'messages'"),
        ({"prompt": None, "completion": "A"}, "'prompt' is empty"),
        ({"prompt": ["Q1", "Q2"], "completion": ["A1", "A2"]}, "not a list of other values"),
        ({"messages": []}, "'messages' is empty"),
        ({"messages": [{"role": "asistant", "content": "A"}]}, "message 1: .*Did you mean 'assistant'"),
        ({"messages": [user("Q"), {**assistant("A"), "train_detail": [3]}]}, "message 2: train_detail"),
        ({"messages": [{"role": "user", "said": "Q"}]}, "message 1: it has no content"),
        ({"messages": [user("Q"), assistant("A")], "chat_template_kwargs": "on"}, "chat_template_kwargs"),
        ({"messages": [user({"city": "Oslo"})]}, "put it in quotes"),
        ({"prompt": "Q", "chosen": "A"}, "no rejected one"),
        (user("Q"), "single message"),
        (3, "should be an object"),
    ],
)
def test_a_record_that_cannot_be_understood_is_refused(read_one, record, message):
    with pytest.raises(InputError, match=f"one.jsonl, line 1: .*{message}"):
        read_one(record)
