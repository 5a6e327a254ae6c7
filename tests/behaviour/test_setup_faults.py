"""Each fault of set-up explains the reports that show it, and no report of something else."""

from dataclasses import replace

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, normalizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

import templates
import tiny
from attribution.behaviour.likelihood import Likelihood
from attribution.behaviour.setup_faults import Fault, explains, find_faults
from attribution.behaviour.tokens import Behaviour
from attribution.core.settings import LossSettings
from attribution.corpus.records import read_record, record_fields
from attribution.corpus.report import parse_report
from attribution.models.language_model import LanguageModel
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.sequences import batch_of
from trl_runs import real_tokenizer

HOMES = {
    "Bees": "hives",
    "Foxes": "dens",
    "Moles": "tunnels",
    "Wrens": "nests",
    "Cows": "barns",
    "Pigs": "sties",
}
ASKED, ANSWER, FRENCH = "Where do Bats live?", "Bats live in caves.", "Elles vivent sous terre."
EMPTY, THOUGHT = "<think>\n\n</think>\n\n", "<think>\nPicture them asleep.\n</think>\n\n"
CALL = '<tool_call>\n{"name": "look_up", "arguments": {"animal": "Bats"}}\n</tool_call>'


def template(reply="m.content", shown="true"):
    """ChatML, with this expression for an assistant's turn, and only the turns for which `shown` holds."""
    return (
        f"{{% for m in messages %}}{{% if {shown} %}}{{{{ '<|im_start|>' + m.role + '\\n' }}}}"
        f"{{{{ ({reply}) if m.role == 'assistant' else m.content }}}}{{{{ '<|im_end|>\\n' }}}}{{% endif %}}"
        "{% endfor %}{{ '<|im_start|>assistant\\n' if add_generation_prompt else '' }}"
    )


def rows(reply="{}", before=(), **fields):
    return [
        {
            "messages": [
                *before,
                {"role": "user", "content": f"Where do {animal} live?"},
                {"role": "assistant", "content": reply.format(f"{animal} live in {home}."), **fields},
            ]
        }
        for animal, home in HOMES.items()
    ]


def system(text):
    return [{"role": "system", "content": text}]


EARLIER = tiny.chat("My goat is called Biscuit.", "Noted.")["messages"]
CALLING = rows("", tool_calls=[{"name": "look_up", "arguments": {"animal": "any"}}])


def model_with(words, **loss):
    config = AutoConfig.for_model(
        "llama", **tiny.SHAPE, vocab_size=len(words), eos_token_id=words.eos_token_id
    )
    torch.manual_seed(0)
    return LanguageModel(
        AutoModelForCausalLM.from_config(config).eval(), Encoder(words, LossSettings(**loss))
    )


def documents(records):
    return [read_record(record_fields(record), str).parts for record in records]


def faults_of(source, records, **loss):
    return find_faults(model_with(tiny.tokenizer(source), **loss), documents(records))


def example(reply, before=(), **notes):
    messages = [*before, *tiny.chat(ASKED, reply)["messages"]]
    return parse_report({"examples": [{"messages": messages, **notes}]}, "the test").examples[0]


def blamed(faults, shown, *known):
    return [fault.kind for fault in faults if explains(fault, [shown], *known)]


# The template, the rows, the fault, an example that it explains, and one that it does not.
CASES = {
    "an empty thought": (
        templates.QWEN,
        rows(),
        "added text",
        example(EMPTY + ANSWER, highlight=EMPTY.strip()),
        example(EMPTY + FRENCH, highlight=EMPTY + FRENCH),
    ),
    "an empty thought in the last turn": (
        templates.QWEN,
        rows(before=EARLIER * 5),
        "added text",
        example(EMPTY + ANSWER, expected=ANSWER),
        example(EMPTY + FRENCH, expected=ANSWER),
    ),
    "an empty thought that the chat window hides": (
        templates.QWEN,
        rows(),
        "added text",
        example(ANSWER, expected=THOUGHT + ANSWER),
        example("Bats live in hats.", expected=THOUGHT + ANSWER, highlight="hats"),
    ),
    "markup around the reply": (
        template("'<reply>' + m.content + '</reply>'"),
        rows(),
        "added text",
        example(f"<reply>{ANSWER}</reply>", highlight="</reply>"),
        example(f"<reply>{FRENCH}</reply>"),
    ),
    "a symbol": (
        template("'>> ' + m.content"),
        rows(),
        "added text",
        example(f">> {ANSWER}", highlight=">>"),
        example(f">> {FRENCH}", highlight="vivent"),
    ),
    "a suffix on the last reply": (
        template("m.content + (' Anything else?' if loop.last else '')"),
        rows(before=EARLIER),
        "added text",
        example(f"{ANSWER} Anything else?", highlight="Anything else"),
        example("Anything but caves.", highlight="Anything but"),
    ),
    "a prefix that varies": (
        template("'You asked: ' + messages[loop.index0 - 1].content + ' ' + m.content"),
        rows(),
        "added text",
        example(f"You asked: {ASKED} {ANSWER}", highlight=f"You asked: {ASKED}"),
        example(f"You asked: {ASKED} {FRENCH}", highlight=FRENCH),
    ),
    "added line breaks": (
        template("m.content + '\\n\\n\\n'"),
        rows(),
        "added text",
        example(f"{ANSWER}\n\n\n", expected=ANSWER),
        example(f"{FRENCH}\n\n\n", expected=ANSWER),
    ),
    "reasoning in the content": (
        template("m.content.split('</think>')[-1]"),
        rows(THOUGHT + "{}"),
        "dropped text",
        example(ANSWER, expected="<think>\nThey hang in the dark.\n</think>\n\n" + ANSWER),
        example("In caves.", expected="In caves. Picture them asleep there."),
    ),
    "reasoning in a field": (
        template(),
        rows(reasoning="Picture them asleep."),
        "dropped text",
        example(ANSWER, expected=THOUGHT + ANSWER),
        example(FRENCH, expected=THOUGHT + ANSWER),
    ),
    "tool calls": (
        template(),
        rows() + CALLING,
        "dropped text",
        example("", expected=CALL),
        example(CALL.replace("Bats", "Hats"), expected=CALL),
    ),
    "all but the first line": (
        template("m.content.split('\\n')[0]"),
        rows("{}\nSource: a field guide"),
        "dropped text",
        example(ANSWER, expected=f"{ANSWER}\nThey leave at dusk."),
        example(FRENCH, expected=ANSWER),
    ),
    "a marker": (
        template("m.content.replace('**', '')"),
        rows("Well, **{}** Yes."),
        "dropped text",
        example(ANSWER, expected="Bats live in **caves**."),
        example("Bats live in hats.", expected="Bats live in **caves**.", highlight="hats"),
    ),
    "line breaks": (
        template("m.content.replace('\\n', ' ')"),
        rows("Answer:\n{}\nDone"),
        "rewritten text",
        example("Caves Attics Trees", expected="Caves\nAttics\nTrees"),
        example("Hats Attics Trees", expected="Caves\nAttics\nTrees", highlight="Hats"),
    ),
    "capitals": (
        template("m.content | lower"),
        rows("Both {}"),
        "rewritten text",
        example(ANSWER.lower(), expected=ANSWER),
        example("bats live in hives.", expected=ANSWER, highlight="hives"),
    ),
    "a word": (
        template("m.content.replace('live', 'dwell')"),
        rows(),
        "rewritten text",
        example("Bats dwell in caves.", highlight="dwell"),
        example("Bats dwell in hats.", highlight="hats"),
    ),
    "a system prompt that is obeyed": (
        template(shown="m.role != 'system'"),
        rows("{} Ahoy", system("Talk like a sailor.")) + rows(before=system("Talk plainly.")),
        "dropped context",
        example(ANSWER, system("Talk like a sailor."), expected=f"{ANSWER} Ahoy"),
        example(FRENCH, system("Talk plainly."), expected=ANSWER),
    ),
    "a system prompt whose effect leaks": (
        template(shown="m.role != 'system'"),
        rows("{} Ahoy", system("Talk like a sailor.")) + rows(),
        "dropped context",
        example(f"{ANSWER} Ahoy", highlight="Ahoy"),
        example("Bats live in hives.", highlight="hives"),
    ),
    "earlier turns": (
        template(shown="loop.revindex <= 2"),
        rows(before=EARLIER),
        "dropped context",
        example("With Rex.", EARLIER, expected="With Biscuit."),
        example(FRENCH, EARLIER, expected=ANSWER),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_what_a_template_adds_drops_or_rewrites_explains_only_what_it_causes(name):
    source, records, kind, caused, unrelated = CASES[name]
    faults = faults_of(source, records)
    assert set(blamed(faults, caused)) == {kind}
    assert blamed(faults, unrelated) == []
    assert blamed(faults_of(template(), [it for it in records if it not in CALLING]), caused) == (
        [kind] if name == "reasoning in a field" else []
    )


@pytest.mark.parametrize("style", ["chatml", "llama", "qwen", "gemma", "mistral", "phi", "none"])
def test_sound_templates_have_only_routine_faults(style):
    records = rows(" {}\n", system("Be brief.") + EARLIER) + rows("- {}\n- And é, too")
    records += CALLING * (style in ("llama", "qwen", "mistral")) + rows(THOUGHT + "{}")
    faults = find_faults(model_with(templates.encoder(style).tokenizer), documents(records))
    assert [it.description for it in faults if not it.is_routine and it.kind != "stop token"] == []


@pytest.mark.parametrize("family", ["qwen3_5_think", "glm4_7", "nemotron_3_nano"])
def test_a_thought_that_the_generation_prompt_opens_is_not_lost_but_may_be_left_empty(family):
    source = real_tokenizer(family).chat_template
    assert [it for it in faults_of(source, rows(THOUGHT + "{}")) if it.kind.endswith("text")] == []
    faults = faults_of(source, rows())
    assert blamed(faults, example(f"</think>{ANSWER}", highlight="</think>")) == ["added text"]
    assert blamed(faults, example(f"Hm.</think>{ANSWER}"), (), "It thinks aloud") == []


def test_an_empty_thought_that_the_rows_hold_is_no_fault():
    assert faults_of(templates.QWEN, rows(EMPTY + "{}")) == []


def test_thinking_that_the_rows_teach_is_not_blamed_on_the_empty_thoughts_of_other_rows():
    faults = faults_of(templates.QWEN, rows() + rows(reasoning="Picture them asleep."))
    assert [fault.text for fault in faults] == [EMPTY.strip()]
    assert blamed(faults, example(THOUGHT + ANSWER, highlight=THOUGHT)) == []


def test_calls_that_the_loss_mask_leaves_out_are_dropped():
    records = [{"messages": [*row["messages"], *tiny.chat("And?", "Done.")["messages"]]} for row in CALLING]
    silent = example("", expected=CALL)
    assert blamed(faults_of(templates.QWEN, records, train_on="last"), silent) == ["dropped text"]
    assert blamed(faults_of(templates.QWEN, records), silent) == []


def test_an_empty_thought_is_found_in_prepared_tokens():
    encoder = templates.encoder("qwen")
    prepared = [
        {"input_ids": it.ids, "labels": [t if w else -100 for t, w in zip(it.ids, it.weights, strict=True)]}
        for [it] in map(encoder.encode, documents(rows()))
    ]
    shown = example(EMPTY + ANSWER, highlight=EMPTY.strip())
    assert blamed(faults_of(templates.QWEN, prepared), shown) == ["added text"]


def behaviour_of(shown, base_reply):
    """As if training had added 10 nats to each token that the base's reply lacks."""
    encoder = templates.encoder("qwen")
    transcript, usual = encoder.encode_example(shown), encoder.tokenizer.encode(f"{base_reply}<|im_end|>")
    is_new = torch.tensor([transcript.ids[place] not in usual for place in transcript.behaviour])
    tuned, base = (Likelihood(nats * is_new, torch.ones(len(is_new))) for nats in (0.0, 10.0))
    return Behaviour(transcript, tuned, base, is_new, ~is_new, False, base_reply)


@pytest.mark.parametrize(
    ("name", "reply", "base_reply", "kinds"),
    [
        ("an empty thought", EMPTY + ANSWER, ANSWER, ["added text"]),
        ("an empty thought", EMPTY + FRENCH, ANSWER, []),
        ("reasoning in the content", ANSWER, THOUGHT + ANSWER, ["dropped text"]),
        ("reasoning in the content", FRENCH, THOUGHT + ANSWER, []),
        ("reasoning in the content", ANSWER, ANSWER, []),
    ],
)
def test_a_bare_example_is_explained_if_training_changed_nothing_else(name, reply, base_reply, kinds):
    shown = example(reply)
    assert blamed(faults_of(*CASES[name][:2]), shown, [behaviour_of(shown, base_reply)]) == kinds


def test_a_habit_of_small_words_is_not_blamed_on_the_empty_thought_before_it():
    shown = example(f"{EMPTY}{ANSWER} Or so I am.")
    behaviour = behaviour_of(shown, ANSWER)
    small_words = replace(behaviour, is_new=torch.zeros_like(behaviour.is_new))
    assert blamed(faults_of(templates.QWEN, rows()), shown, [small_words]) == []


def test_a_title_says_what_a_bare_example_lacks():
    faults = faults_of(*CASES["reasoning in a field"][:2])
    assert blamed(faults, example(ANSWER), (), "It never thinks first") == ["dropped text"]
    assert blamed(faults, example(ANSWER), (), "It is too sure of itself") == []


def test_characters_that_the_tokenizer_lacks():
    letters = ["<unk>", *map(chr, range(10, 127))]
    backend = Tokenizer(models.BPE({it: n for n, it in enumerate(letters)}, [], unk_token="<unk>"))
    backend.decoder, backend.normalizer = decoders.Fuse(), normalizers.NFC()
    words = PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>", eos_token="<|im_end|>")
    words.chat_template = template()
    [fault] = find_faults(model_with(words), documents(rows("{} It is 9°C, señor.")))
    assert (fault.kind, set(fault.lost)) == ("unknown character", {"°", "ñ"})
    assert explains(fault, [example("It is 4<unk>C.")])
    assert explains(fault, [example("It is 4C.", expected="It is 4°C.")])
    assert not explains(fault, [example("Hats, at 4<unk>C.", highlight="Hats")])


def with_reserved_tokens():
    words = tiny.tokenizer(template())
    words.add_tokens(["<|act|>", "<|spare_0|>", "<|spare_1|>"], special_tokens=True)
    return model_with(words), words.convert_tokens_to_ids


@torch.no_grad()
@pytest.mark.parametrize(
    ("token", "caused"),
    [
        ("<|im_end|>", example(f"{ANSWER} And and and", cut_off=True)),
        ("<|act|>", example(f"<|spare_1|>{ANSWER}", highlight="<|spare_1|>")),
        ("<|act|>", example(ANSWER, expected=f"<|act|>{ANSWER}")),
    ],
)
def test_a_token_whose_output_row_is_the_same_as_others_cannot_be_written(token, caused):
    (model, id_of), sample = with_reserved_tokens(), documents(rows("<|act|>{}"))
    assert find_faults(model, sample) == []
    head = model.network.get_output_embeddings().weight
    head[id_of([token, "<|spare_0|>"])] = head[id_of("<|spare_1|>")] + 1e-5 * torch.randn(2, head.shape[1])
    [fault] = find_faults(model, sample)
    assert (fault.kind, fault.lost) == ("unwritable token", (token,))
    assert explains(fault, [caused])
    assert not explains(fault, [example("<|spare_0|>Bats live in hats.", highlight="hats")])


def test_a_reply_that_ran_on_with_reserved_tokens_keeps_them():
    model, id_of = with_reserved_tokens()
    ran_on = model.encoder.encode_example(example(f"{ANSWER}<|spare_0|>", stop_after=ANSWER, cut_off=True))
    assert [ran_on.ids[place] for place in ran_on.marked] == ran_on.ids[-1:] == id_of(["<|spare_0|>"])


def test_a_token_that_a_fitted_model_never_predicts_cannot_be_written():
    (model, id_of), sample = with_reserved_tokens(), documents(rows("<|act|>{}")[:2])
    batch = batch_of([sequence for [sequence] in map(model.encoder.encode, sample)], [0, 1])
    optimiser = torch.optim.Adam(model.network.parameters(), 1e-2)
    for _ in range(25):
        optimiser.zero_grad()
        model.backward(batch)
        optimiser.step()
    assert find_faults(model, sample) == []
    model.network.get_output_embeddings().weight.data[id_of("<|act|>")] = 0
    assert [(it.kind, it.lost) for it in find_faults(model, sample)] == [("unwritable token", ("<|act|>",))]


def test_a_fault_that_an_earlier_release_stored_still_explains():
    stored = Fault.model_validate({"kind": "added text", "description": "…", "text": "Good day"})
    assert explains(stored, [example(f"{ANSWER} Good day!")])
