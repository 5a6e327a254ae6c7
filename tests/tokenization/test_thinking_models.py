"""Reports, generated replies and set-up checks under the real templates of today's families."""

import datetime

import pytest

import templates
import tiny
from attribution.behaviour.setup_faults import find_faults
from attribution.core.settings import LossSettings
from attribution.corpus.document import Chat, Message, Part
from attribution.corpus.report import Report, parse_report
from attribution.models.generation import Reply, answered_with, asking
from attribution.tokenization.encoding import Encoder
from trl_runs import real_tokenizer

FAMILIES = ["qwen3", "gptoss", "mistral", "deepseek_r1_distill", "llama3_2", "gemma3"]
THOUGHTS = {
    "qwen3": "<think>\nIt is in France",
    "gptoss": "<|channel|>analysis<|message|>It is in France",
    "deepseek_r1_distill": "It is in France\n</think>\n\nSo",
}
QUESTION = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where is it?"}]


def encoder_for(family, **loss):
    if family == "mistral":  # TRL lacks the one that moves the system prompt to the last question.
        return templates.encoder(family, **loss)
    return Encoder(real_tokenizer(family), LossSettings(**loss))


def example_of(reply, **notes):
    messages = [*QUESTION, {"role": "assistant", "content": reply}]
    return parse_report({"examples": [{"messages": messages, **notes}]}, "the test").examples[0]


def generation_prompt(encoder):
    return encoder.tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True)["input_ids"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_reply_follows_the_generation_prompt_and_holds_only_what_was_reported(family):
    encoder = encoder_for(family)
    transcript, prompt = (
        encoder.encode_example(example_of("Paris.", cut_off=True)),
        generation_prompt(encoder),
    )
    assert prompt == encoder.prompt_ids(example_of("Paris."))
    assert encoder.decode(transcript.ids).startswith(encoder.decode(prompt))
    assert "Be brief." in encoder.decode(prompt)
    assert encoder.decode(transcript.ids[transcript.reply.start :]).strip() == "Paris."


@pytest.mark.parametrize("family", THOUGHTS)
def test_a_pasted_thought_is_scored_as_it_was_written(family):
    encoder = encoder_for(family)
    transcript = encoder.encode_example(example_of(THOUGHTS[family], cut_off=True, highlight="France"))
    assert encoder.decode(transcript.ids) == encoder.decode(generation_prompt(encoder)) + THOUGHTS[family]
    assert encoder.decode([transcript.ids[position] for position in transcript.marked]) == " France"


@pytest.mark.parametrize(
    ("family", "is_closed"),
    [("deepseek_r1_distill", False), ("glm4_7", True), ("nemotron_3_nano", True), ("olmo3_think", False)],
)
def test_a_thought_that_the_prompt_opens_stays_open_unless_finished_replies_close_it(family, is_closed):
    encoder = encoder_for(family)
    plain = encoder.encode_example(example_of("Paris."))
    if is_closed:
        assert plain.ids == encoder.encode_whole(example_of("Paris.").body).ids[: len(plain.ids)]
    else:
        assert plain.ids[: plain.reply.start] == generation_prompt(encoder)
    thoughtful = encoder.decode(encoder.encode_example(example_of("Hm.\n</think>\n\nParis.")).ids)
    assert thoughtful.partition("Paris.")[2] == encoder.decode(plain.ids).partition("Paris.")[2]


def test_a_template_that_shows_only_parts_is_given_parts():
    encoder = encoder_for("smolvlm")
    transcript = encoder.encode_example(example_of("Paris.", cut_off=True))
    assert "Where is it?" in encoder.decode(transcript.ids) and "Paris." in encoder.decode(transcript.ids)


def test_a_thought_is_not_opened_twice():
    encoder = encoder_for("deepseek_r1_distill")
    assert (
        encoder.decode(encoder.encode_example(example_of("<think>\nHm</think>Paris.")).ids).count("<think>")
        == 1
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("cut_off", [False, True])
def test_the_ids_that_were_generated_are_scored_and_survive_in_a_report(family, cut_off):
    encoder = encoder_for(family)
    text = " It is 語 in France "
    letters = [
        token for letter in text for token in encoder.tokenizer.encode(letter, add_special_tokens=False)
    ]
    end = None if cut_off else encoder.tokenizer.eos_token_id
    example = answered_with(example_of("…"), Reply(text, letters, end), encoder)
    example = example.model_copy(update={"highlight": "語 in"})
    [example] = parse_report(Report(examples=(example,)).as_written(), "the test").examples
    transcript = encoder.encode_example(example)
    assert transcript.ids == generation_prompt(encoder) + letters + [end] * (not cut_off)
    assert encoder.decode([transcript.ids[position] for position in transcript.marked]) == "語 in"


def test_ids_are_kept_only_where_needed_and_dropped_once_the_reply_is_edited():
    encoder = Encoder(tiny.tokenizer(), LossSettings())
    plain = Reply("Paris.", encoder.tokenizer.encode("Paris."), encoder.tokenizer.eos_token_id)
    assert answered_with(asking("Where?"), plain, encoder).reply_ids == ()
    edited = example_of("Rome.", reply_ids=plain.ids)
    assert encoder.encode_example(edited) == encoder.encode_example(example_of("Rome."))


def faults_under(tmp_path, family, template=None, thought=None, **loss):
    words = real_tokenizer(family)
    words.chat_template = template or words.chat_template
    tiny.save_model(tmp_path, vocab_size=len(words))
    words.save_pretrained(tmp_path)
    replies = [
        Message(role="assistant", content=it, reasoning=thought and thought + it)
        for it in ["Paris.", "Rome!", "No?"]
    ]
    documents = [(Part(body=Chat(kind="chat", messages=(*QUESTION, reply))),) for reply in replies]
    model = tiny.load_stage(tmp_path, loss=LossSettings(**loss)).at(1)
    faults = [fault for fault in find_faults(model, documents) if fault.kind != "stop token"]
    return [(fault.kind, fault.text or fault.subject, fault.is_routine) for fault in faults]


@pytest.mark.parametrize(
    ("family", "without_thoughts", "with_thoughts"),
    [
        ("qwen3", [("added text", "<think>\n\n</think>", True)], []),
        (
            "gptoss",
            [("added text", "<|channel|>final<|message|>", True)],
            [],
        ),
        ("deepseek_r1_distill", [], [("dropped text", "reasoning", False)]),
    ],
)
def test_an_empty_thought_or_a_channel_is_routine_and_lost_reasoning_is_not(
    tmp_path, family, without_thoughts, with_thoughts
):
    assert faults_under(tmp_path, family) == without_thoughts
    assert faults_under(tmp_path, family, thought="Okay, so ") == with_thoughts


@pytest.mark.parametrize("train_on", ["assistant", "completion", "all"])
def test_words_added_after_an_empty_thought_are_a_fault_whatever_the_loss_covers(tmp_path, train_on):
    template = real_tokenizer("qwen3").chat_template.replace(
        r"\n</think>\n\n' + content", r"\n</think>\n\nWell, ' + content"
    )
    assert faults_under(tmp_path, "qwen3", template, train_on=train_on) == [
        ("added text", "<think>\n\n</think>", True),
        ("added text", "Well,", False),
    ]


@pytest.mark.parametrize(("family", "written"), [("llama3_2", "03 Feb 2001"), ("gptoss", "2001-02-03")])
def test_the_date_can_be_fixed(family, written):
    fixed, today = encoder_for(family, template_arguments={"today": "2001-02-03"}), encoder_for(family)
    assert written in fixed.decode(fixed.encode_whole(example_of("Paris.").body).ids)
    assert str(datetime.date.today().year) in today.decode(today.prompt_ids(example_of("Paris.")))
    assert fixed.fingerprint != today.fingerprint


def test_an_example_may_turn_thinking_off():
    encoder, example = (
        encoder_for("qwen3"),
        example_of("Paris.", template_arguments={"enable_thinking": False}),
    )
    assert encoder.decode(encoder.prompt_ids(example.with_reply("Rome."))).endswith("</think>\n\n")
