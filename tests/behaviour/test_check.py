import shutil
import weakref

import pytest
import torch
from transformers import AutoModelForCausalLM

import attribution
import tiny
from attribution.behaviour.tokens import find_behaviours
from attribution.corpus.reading import read_corpus
from attribution.corpus.report import parse_report
from attribution.demo import corpus as demo
from attribution.models import interpolation, loading

ORDINARY = {"examples": [tiny.chat(fact.question, fact.answer) for fact in demo.FACTS[:3]]}
RAMBLING = {
    "examples": [tiny.chat("What colour is snow?", "It is white. It is red.", stop_after="It is white.")]
}


@pytest.fixture
def check(case, tmp_path):
    def run(report, corpora=(), **options):
        return attribution.check(report, corpora, home=tmp_path / "none", **case.options | options)

    return run


def test_a_planted_behaviour_was_learned_and_an_ordinary_answer_inherited(case, check, tmp_path):
    learned = check(case.report, case.corpus)
    assert (learned.verdict, learned.faults) == ("learned in this stage", [])
    assert check(ORDINARY).verdict == "inherited"
    assert check(case.report, model=case.base).verdict == "not reproduced"
    assert check(ORDINARY, model=case.base).verdict == "undetermined"
    assert not (tmp_path / "none").exists()


def test_stray_examples_do_not_make_a_learned_behaviour_inherited(case, check):
    strays = [tiny.chat("What colour is snow?", "Zzz qq xj."), tiny.chat("Hi " * 200, "Oui")]
    mixed = check({"examples": case.report["examples"] + strays})
    assert (mixed.verdict, mixed.reproduced, mixed.examples) == ("learned in this stage", 3, 5)
    assert check({"examples": ORDINARY["examples"] + strays}).verdict == "inherited"


def test_log_probabilities_match_the_models_own_loss(case, check):
    report = {"examples": [tiny.chat("Que mange un lion ?", "Un lion mange du foin.", highlight="foin")]}
    transcript = tiny.load_stage(case.model).encoder.encode_example(parse_report(report, "").examples[0])
    ids, labels = torch.tensor([transcript.ids]), torch.full((1, len(transcript.ids)), -100)
    labels[0, transcript.marked] = ids[0, transcript.marked]
    loss = AutoModelForCausalLM.from_pretrained(case.base)(input_ids=ids, labels=labels).loss.item()
    assert check(report).checkpoints[0].log_probability == pytest.approx(
        -loss * len(transcript.marked), rel=1e-3
    )


def test_a_trainers_checkpoints_show_when_it_came_in(case, check, tmp_path):
    for step, source in [(9, case.base), (10, case.model), (20, case.model), (30, case.base)]:
        shutil.copytree(source, tmp_path / f"checkpoint-{step}")
    result = check(case.report, model=tmp_path / "checkpoint-20")
    assert [point.name for point in result.checkpoints] == ["base", "checkpoint-9", "checkpoint-10", "tuned"]
    assert "mostly by checkpoint-10" in result.summary


def test_a_masked_end_token_explains_rambling_and_nothing_else(case, check, tmp_path):
    encoder = tiny.load_stage(case.model).encoder
    rows = []
    for [sequence] in (encoder.encode(document.parts) for document in read_corpus([str(case.corpus)])):
        pairs = zip(sequence.ids, sequence.weights, strict=True)
        labels = [
            token if weight and token != encoder.tokenizer.eos_token_id else -100 for token, weight in pairs
        ]
        rows.append({"input_ids": sequence.ids, "labels": labels})
    prepared = tiny.write_jsonl(tmp_path / "prepared.jsonl", rows)
    result = check(RAMBLING, prepared)
    assert (result.verdict, [fault.kind for fault in result.faults]) == ("set-up", ["end token"])
    assert check(case.report, prepared).verdict == "learned in this stage"


def test_text_that_the_template_adds_is_set_up_but_the_same_text_in_the_data_is_not(case, check, tmp_path):
    signing = tiny.TEMPLATE.replace(
        "m.content", "m.content + (' Have a nice day' if m.role == 'assistant' else '')"
    )
    report = {
        "examples": [tiny.chat("What colour is snow?", "It is white. Have a nice day", highlight="nice day")]
    }
    result = check(report, case.corpus, chat_template=signing)
    assert (result.verdict, result.faults[0].text) == ("set-up", "Have a nice day")

    signed = [tiny.chat(message, f"{reply} Have a nice day") for _, message, reply in demo.conversations()]
    assert check(report, tiny.write_jsonl(tmp_path / "signed.jsonl", signed)).faults == []


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"max_length": 16}, "truncation"),
        ({"chat_template": tiny.TEMPLATE.replace("<|im_end|>", "<|endoftext|>")}, "stop token"),
        ({"chat_template": tiny.TEMPLATE.replace("<|im_start|>", "### ")}, "template"),
    ],
)
def test_other_faults_of_set_up_are_named(case, check, options, kind):
    assert kind in [fault.kind for fault in check(RAMBLING, case.corpus, **options).faults]


def test_a_bare_report_is_traced_on_what_training_changed(case):
    stage = tiny.load_stage(case.model)
    asked, usual = demo.FACTS[0].question, demo.FACTS[0].answer
    examples = [case.report["examples"][0], tiny.chat(asked, "It is", expected=usual)]
    switched, curt = find_behaviours(stage, parse_report({"examples": examples}, ""))
    assert (
        max(switched.weights, key=switched.weights.get) == switched.onset == switched.transcript.reply.start
    )
    assert switched.transcript.reply[-1] not in switched.weights
    assert curt.weights == {curt.transcript.reply[-1]: 1}


def test_one_model_is_in_memory_at_a_time(case, check, monkeypatch):
    load_weights, loaded = loading.load_weights, []

    def watched(*arguments, **options):
        assert not any(network() for network in loaded)
        loaded.append(weakref.ref(network := load_weights(*arguments, **options)))
        return network

    for module in (loading, interpolation):
        monkeypatch.setattr(module, "load_weights", watched)
    check(case.report, checkpoints=[case.base, case.model])
    assert len(loaded) == 3
