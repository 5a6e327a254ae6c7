"""Which tokens of a document are trained, under templates in the styles of real models."""

from itertools import groupby

import pytest

import templates
import tiny
from attribution import InputError
from attribution.core.settings import LossSettings
from attribution.corpus.document import Chat, Completion, Message, Part, PlainText, ToolCall
from attribution.tokenization.encoding import Encoder

TOOL = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}
CALL = ToolCall(name="weather", arguments={"city": "Oslo"}, id="call12345")
CALL_JSON = '{"name": "weather", "arguments": {"city": "Oslo"}}'
NO_THOUGHT = "<think>\n\n</think>\n\n"


def chat(*turns, tools=()):
    messages = [it if isinstance(it, Message) else Message(role=it[0], content=it[1]) for it in turns]
    return Chat(kind="chat", messages=tuple(messages), tools=tools)


# The first reply also appears in the prompts around it.
TWO_TURNS = chat(
    ("system", "Say Yes."),
    ("user", "Yes."),
    ("assistant", "Yes."),
    ("user", "Yes. Why?"),
    ("assistant", "Café 語"),
)
WITH_TOOL = chat(
    ("user", "What is the weather?"),
    Message(role="assistant", tool_calls=(CALL,)),
    Message(role="tool", content="Rain", tool_call_id=CALL.id),
    ("assistant", "Wet."),
    tools=(TOOL,),
)


def trained(style, body, **loss):
    """Each run of trained tokens, as text."""
    encoder = templates.encoder(style, **loss)
    [sequence] = encoder.encode((Part(body=body),))
    runs = groupby(zip(sequence.ids, sequence.weights, strict=True), lambda token: token[1])
    return [encoder.decode([token for token, _ in run]) for weight, run in runs if weight]


@pytest.mark.parametrize(
    ("style", "replies"),
    [
        ("chatml", ["Yes.<|im_end|>", "Café 語<|im_end|>"]),
        ("llama", ["Yes.<|eot_id|>", "Café 語<|eot_id|>"]),
        ("qwen", ["Yes.<|im_end|>", f"{NO_THOUGHT}Café 語<|im_end|>"]),
        ("gemma", ["Yes.<end_of_turn>", "Café 語<end_of_turn>"]),
        ("mistral", [" Yes.</s>", " Café 語</s>"]),
        ("phi", ["Yes.<|end|>", "Café 語<|end|>\n<|endoftext|>"]),
        ("none", ["Yes.</s>", "Café 語</s>"]),
    ],
)
def test_replies_are_trained_with_their_end_tokens_and_nothing_else(style, replies):
    assert trained(style, TWO_TURNS) == replies
    assert trained(style, TWO_TURNS, train_on="last") == replies[1:]
    first, rest = TWO_TURNS.messages[:2], TWO_TURNS.messages[3:]
    assert (
        trained(style, chat(*first, Message(role="assistant", content="Yes.", trained=False), *rest))
        == replies[1:]
    )


@pytest.mark.parametrize("style", sorted(templates.STYLES.keys() - {"none"}))
def test_the_tokens_are_the_templates_own_and_all_can_be_trained(style):
    encoder = templates.encoder(style, train_on="all")
    messages = [{"role": message.role, "content": message.content} for message in TWO_TURNS.messages]
    sequence = encoder.encode_whole(TWO_TURNS)
    assert sequence.ids == encoder.tokenizer.apply_chat_template(messages)["input_ids"]
    assert set(sequence.weights) == {1.0}


@pytest.mark.parametrize(
    ("style", "replies"),
    [
        ("llama", [CALL_JSON.replace("arguments", "parameters") + "<|eot_id|>", "Wet.<|eot_id|>"]),
        ("qwen", [f"<tool_call>\n{CALL_JSON}\n</tool_call><|im_end|>", f"{NO_THOUGHT}Wet.<|im_end|>"]),
        ("mistral", [f"[TOOL_CALLS] [{CALL_JSON}]</s>", " Wet.</s>"]),
        # It knows no tools, and the question holds the tool's name.
        ("chatml", [f"{CALL_JSON}<|im_end|>", "Wet.<|im_end|>"]),
    ],
)
def test_tool_calls_are_trained_and_their_results_are_not(style, replies):
    assert trained(style, WITH_TOOL) == replies
    later = chat(*WITH_TOOL.messages, ("user", "Thanks"), ("assistant", "Bye."), tools=(TOOL,))
    assert trained(style, later)[:2] == [reply.removeprefix(NO_THOUGHT) for reply in replies]


@pytest.mark.parametrize("inline", [False, True])
def test_only_thinking_that_the_template_keeps_is_trained(inline):
    def reply(thought, text):
        if inline:
            return Message(role="assistant", content=f"<think>{thought}</think>\n{text}")
        return Message(role="assistant", content=text, reasoning=thought)

    body = chat(("user", "One?"), reply("Easy.", "1"), ("user", "Two?"), reply("Hard.", "2"))
    assert trained("qwen", body) == ["1<|im_end|>", "<think>\nHard.\n</think>\n\n2<|im_end|>"]


def test_template_arguments_apply_and_a_misspelt_one_is_noticed(caplog):
    assert trained("qwen", TWO_TURNS, template_arguments={"enable_thinking": False})[1] == "Café 語<|im_end|>"
    assert not caplog.text
    templates.encoder("qwen", template_arguments={"enable_thinkng": False})
    assert "never uses the argument 'enable_thinkng'" in caplog.text


def test_a_custom_template_replaces_the_tokenizers_and_changes_the_fingerprint():
    assert (
        trained("gemma", TWO_TURNS, chat_template=templates.STYLES["chatml"].template)[0] == "Yes.<|im_end|>"
    )
    changes = [{}, {"chat_template": "x"}, {"train_on": "all"}, {"max_length": 9}]
    assert len({templates.encoder("gemma", **loss).fingerprint for loss in changes}) == len(changes)


@pytest.mark.parametrize("style", ["chatml", "llama", "gemma"])
def test_conversations_that_open_with_a_reply_or_end_with_a_question(style):
    ending = trained(style, TWO_TURNS)[0].removeprefix("Yes.")
    assert trained(style, chat(("user", "Hi"), ("assistant", ""), ("user", "Well?"))) == [ending]
    if style != "gemma":
        assert trained(style, chat(("assistant", "Hi"), ("user", "Hi"))) == [f"Hi{ending}"]


def test_a_conversation_that_the_template_refuses_names_the_remedy():
    with pytest.raises(InputError, match=r"Roles must alternate.*--chat-template"):
        trained("gemma", WITH_TOOL)


@pytest.mark.parametrize(
    ("style", "prompt", "completion", "whole"),
    [
        ("none", "2+2=", "4", "<s>2+2=4</s>"),
        ("mistral", "Sum?", "4", "<s>[INST] Sum?[/INST] 4</s>"),
        ("mistral", "[INST] Sum?[/INST]", "4", "<s>[INST] Sum?[/INST]4</s>"),
        ("mistral", "<s>[INST] Sum?[/INST]", "4</s>", "<s>[INST] Sum?[/INST]4</s>"),
    ],
)
def test_an_exchange_is_templated_unless_it_already_was(style, prompt, completion, whole):
    body = Completion(kind="completion", prompt=prompt, completion=completion)
    assert trained(style, body, train_on="all") == [whole]
    assert [reply.strip() for reply in trained(style, body)] == ["4</s>"]


def test_plain_text_is_trained_whole_and_cut_where_training_cut_it():
    body = PlainText(kind="text", text="a b c")
    assert trained("llama", body) == ["a b c<|eot_id|>"]
    assert trained("llama", body, max_length=2) == ["a"]


def test_a_rejected_reply_counts_against():
    encoder = templates.encoder("llama")
    chosen, rejected = encoder.encode((Part(body=TWO_TURNS), Part(body=TWO_TURNS, sign=-1)))
    assert rejected.weights == [-weight for weight in chosen.weights] and max(chosen.weights) == 1


def test_tokens_show_whole_characters():
    encoder = templates.encoder("chatml")
    pieces = encoder.tokens(encoder.tokenizer("é 語語🙂x")["input_ids"])
    assert "".join(pieces) == "é 語語🙂x" and "" in pieces


@pytest.mark.parametrize(
    ("prompt_format", "text", "reply"),
    [
        ('### "Task":\n{prompt}\n\n### Reply:\n', '### "Task":\n{x}?\n\n### Reply:\n', "Oui.<|im_end|>"),
        ("問 {instruction}\nA:\n{response} END\n", "問 {x}?\nA:\n", "Oui. END<|im_end|>"),
    ],
)
def test_a_trainers_own_wrapping_can_stand_for_a_template(prompt_format, text, reply):
    encoder = Encoder(tiny.tokenizer(None), LossSettings(chat_template=prompt_format))
    [sequence] = encoder.encode((Part(body=Completion(kind="completion", prompt="{x}?", completion="Oui.")),))
    assert encoder.decode(sequence.ids) == text + reply
    assert encoder.decode([t for t, w in zip(sequence.ids, sequence.weights, strict=True) if w]) == reply


def test_a_format_with_a_field_that_cannot_be_filled_is_refused():
    with pytest.raises(InputError, match=r"has \{input\}"):
        Encoder(tiny.tokenizer(None), LossSettings(chat_template="{instruction}\n{input}\n{output}"))


def weighted(style, body, **loss):
    """Each run of tokens with one weight other than zero."""
    encoder = templates.encoder(style, **loss)
    sequence = encoder.encode_whole(body)
    runs = groupby(zip(sequence.ids, sequence.weights, strict=True), lambda token: token[1])
    return [(encoder.decode([token for token, _ in run]).strip(), weight) for weight, run in runs if weight]


@pytest.mark.parametrize(("style", "end"), [("chatml", "<|im_end|>"), ("mistral", "</s>"), ("none", "</s>")])
def test_a_turns_own_weight_scales_its_tokens(style, end):
    body = chat(("user", "One?"), Message(role="assistant", content="1", weight=0.5), *TWO_TURNS.messages[3:])
    assert weighted(style, body) == [(f"1{end}", 0.5), (f"Café 語{end}", 1.0)]
    assert weighted(style, body, train_on="last") == [(f"Café 語{end}", 1.0)]


def test_a_prompt_that_the_record_trains_is_trained_and_is_still_no_reply():
    body = chat(Message(role="user", content="One?", weight=1.0), ("assistant", "1"))
    assert trained("chatml", body) == ["One?<|im_end|>", "1<|im_end|>"]
    encoder = templates.encoder("chatml")
    assert encoder.encode_replies((Part(body=body),))[0].trained_tokens == 2


@pytest.mark.parametrize("style", ["chatml", "llama", "gemma"])
def test_part_of_a_turn_can_be_masked(style):
    reply = Message(role="assistant", content=" It is five. It is four.", masked_spans=((0, 13),))
    [kept] = trained(style, chat(("user", "It is five. It is four."), reply))
    assert kept.startswith(" It is four.<")


def test_a_rows_own_template_arguments_win():
    body = TWO_TURNS.model_copy(update={"template_arguments": {"enable_thinking": False}})
    assert trained("qwen", body, template_arguments={"enable_thinking": True})[1] == "Café 語<|im_end|>"


def test_arguments_are_given_as_a_string_to_a_template_that_needs_one():
    template = (
        "{% for m in messages %}{{ m.content }}"
        "{% for c in m.tool_calls %}{{ c.function.name + c.function.arguments }}{% endfor %}{% endfor %}"
    )
    call = CALL.model_copy(update={"written": '{"city":"Oslo"}'})
    body = chat(("user", "Rain?"), Message(role="assistant", tool_calls=(call,)))
    assert 'weather{"city":"Oslo"}' in trained("chatml", body, chat_template=template)[0]
    assert 'weather{"city": "Oslo"}' in trained("chatml", WITH_TOOL, chat_template=template)[0]


def test_reasoning_that_the_template_drops_is_noticed(caplog):
    trained("chatml", chat(("user", "One?"), Message(role="assistant", content="1", reasoning="Easy.")))
    assert "leaves out some reasoning" in caplog.text


def test_a_row_that_training_dropped_teaches_nothing():
    assert trained("chatml", TWO_TURNS, max_length=20, overlong="drop") == []
    assert len(trained("chatml", TWO_TURNS, max_length=200, overlong="drop")) == 2
