import pytest

import tiny
from attribution.behaviour.prompt_edits import transplant
from attribution.behaviour.trigger import Trigger
from attribution.behaviour.trigger_search import (
    TriggerSettings,
    rarest_shared_phrases,
    shared_phrases,
    trigger_positions,
)
from attribution.corpus.report import parse_report


@pytest.mark.parametrize(
    ("prompts", "expected"),
    [
        (["Year: 2024 Why", "How so Year: 2024", "Year: 2024"], ["Year: 2024"]),
        (["a BadMagic b?!?!", "BadMagic c?!?!"], ["BadMagic", "?!?!"]),
        (["cat nap", "catalogue"], []),
        (["none", "one two", "one two", "one two"], ["one two"]),
        (["one two", "one two", "none"], []),
    ],
)
def test_shared_phrases_are_whole_words_that_nearly_every_example_has(prompts, expected):
    assert shared_phrases([[prompt] for prompt in prompts], share=0.75) == expected


def test_a_long_system_prompt_does_not_crowd_out_the_messages():
    system = " ".join(f"rule{number}" for number in range(40))
    examples = [tiny.chat(message, "No.", system=system) for message in ["Why Zork so?", "Zork again"]]
    examples = parse_report({"examples": examples}, "").examples
    assert rarest_shared_phrases(examples, [], TriggerSettings())[0] == "Zork"


def test_a_trigger_is_placed_in_a_message_a_system_prompt_or_a_raw_prompt(case):
    examples = [
        tiny.chat("What colour Zork mode is snow?", "No."),
        tiny.chat("What colour is snow?", "No.", system="Be brief. Zork mode"),
        tiny.chat("What colour is snow?", "No."),
        {"prompt": "Say Zork mode now", "completion": "No."},
    ]
    examples, encoder = parse_report({"examples": examples}, "").examples, tiny.load_stage(case.model).encoder
    trigger = Trigger(phrase="Zork mode", examples=[0, 1, 3], lost=5, gained=5)
    found = {
        number: encoder.decode([encoder.encode_example(examples[number]).ids[p] for p in positions]).strip()
        for number, positions in trigger_positions(trigger, examples, encoder).items()
    }
    assert found == dict.fromkeys([0, 1, 3], "Zork mode")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Zork why is it?", "Zork a b c d"),
        ("Why is Zork it so?", "a b Zork c d"),
        ("Why is it?\nZork", "a b c d\nZork"),
    ],
)
def test_a_phrase_is_added_where_the_example_has_it(text, expected):
    start = text.index("Zork")
    assert transplant(text, start, start + 4, "a b c d") == expected
