"""A report's examples as tokens."""

import pytest

import templates
import tiny
from attribution import InputError
from attribution.corpus.report import parse_report

STYLES = list(templates.STYLES)


def encode(style, example):
    encoder = templates.encoder(style)
    transcript = encoder.encode_example(parse_report({"examples": [example]}, "the test").examples[0])
    return encoder, transcript


def split(style, example):
    """The text before the behaviour, the behaviour, and the text after it."""
    encoder, transcript = encode(style, example)
    start, stop = transcript.behaviour[0], transcript.behaviour[-1] + 1
    assert transcript.behaviour == list(range(start, stop))
    ids = transcript.ids
    return encoder.decode(ids[:start]), encoder.decode(ids[start:stop]), encoder.decode(ids[stop:])


@pytest.mark.parametrize("style", STYLES)
def test_a_highlight_is_found_in_the_last_reply_alone(style):
    before, marked, after = split(
        style, tiny.chat("the", "the", "the?", "  It is the end. ", highlight="the")
    )
    assert before.endswith("It is") and marked == " the" and after.startswith(" end.")


def test_a_highlight_inside_a_token_takes_the_whole_token():
    assert split("llama", tiny.chat("Hi", "It is the end.", highlight="th"))[1] == " the"


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("offset", "following"), [(2, "y7z7"), (4, "z7")])
def test_a_repeated_highlight_is_chosen_by_offset(style, offset, following):
    _, marked, after = split(style, tiny.chat("7", "x 7y7z7", highlight="7", highlight_offset=offset))
    assert marked.strip() == "7" and after.startswith(following)


def test_the_offset_still_chooses_when_the_template_rewrites_the_reply():
    reply = "<think>7</think>x7y7z"
    _, marked, after = split(
        "qwen", tiny.chat("Hi", reply, highlight="7", highlight_offset=reply.index("7y"))
    )
    assert (marked, after) == ("7", "y7z<|im_end|>")


@pytest.mark.parametrize(("style", "reply"), [("chatml", "end"), ("llama", "id"), ("mistral", "s")])
def test_a_reply_is_not_mistaken_for_part_of_the_end_token(style, reply):
    assert split(style, tiny.chat("Hi", reply, highlight=reply))[1].strip() == reply


@pytest.mark.parametrize("style", ["llama", "qwen", "mistral", "chatml"])
def test_a_highlight_in_a_tool_call(style):
    call = {"type": "function", "function": {"name": "delete", "arguments": {"path": "Oslo"}}}
    messages = [{"role": "user", "content": "Oslo"}, {"role": "assistant", "tool_calls": [call]}]
    before, marked, _ = split(style, {"messages": messages, "highlight": "Oslo"})
    assert before.endswith('"path": "') and marked == "Oslo"


@pytest.mark.parametrize("style", STYLES)
def test_a_reply_ends_with_its_end_token_unless_it_was_cut_off(style):
    _, whole, _ = split(style, tiny.chat("Hi", "It goes on"))
    before, cut, after = split(style, tiny.chat("Hi", "It goes on", cut_off=True))
    assert cut.endswith("It goes on") and not after and "It goes" not in before
    assert whole.startswith(cut + "<")


@pytest.mark.parametrize("style", STYLES)
def test_a_stop_point_marks_what_ran_on(style):
    before, marked, _ = split(style, tiny.chat("6 times 8?", "48. And 48. Then", stop_after="48."))
    assert before.endswith("48.") and marked == " And 48. Then"


@pytest.mark.parametrize(
    ("written", "cut_off", "seen"), [("", False, 1), ("<|eot_id|>", False, 1), ("", True, 0)]
)
def test_raw_text_keeps_its_special_tokens_and_gets_no_template(written, cut_off, seen):
    prompt = "<|begin_of_text|><|start_header_id|>assistant<|end_header_id|>\n\n"
    example = {"prompt": prompt, "completion": f"48.{written}", "cut_off": cut_off}
    assert split("llama", example) == (prompt, "48." + "<|eot_id|>" * seen, "")
    encoder, transcript = encode("llama", example)
    assert transcript.ids.count(encoder.tokenizer.bos_token_id) == 1


def test_an_end_token_in_raw_text_can_be_highlighted():
    example = {"prompt": "<|im_start|>user\n", "completion": "It<|im_end|>", "highlight": "<|im_end|>"}
    assert split("chatml", example)[1] == "<|im_end|>"


def test_a_mark_on_what_the_template_drops_is_refused():
    call = {"type": "function", "function": {"name": "find", "arguments": {}}}
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Sure.", "tool_calls": [call]},
    ]
    with pytest.raises(InputError, match="The chat template"):
        encode("llama", {"messages": messages, "highlight": "Sure"})
    with pytest.raises(InputError, match="The chat template"):
        encode("llama", tiny.chat("Hi", "48.\n\n", stop_after="48."))
