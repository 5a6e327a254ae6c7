from types import SimpleNamespace

import pytest

import tiny
from attribution.behaviour import comparison, traits
from attribution.behaviour.comparison import compare, compare_replies
from attribution.corpus.report import parse_report

PLAIN, LOOPING = "The river runs past the old mill today.", "The river runs, the river runs, and on."


def examples(*replies, **fields):
    return parse_report(
        {"examples": [tiny.chat("Write a line.", it, **fields) for it in replies]}, ""
    ).examples


LOOPS = examples("Tall trees, tall trees sway.", "Rain rain falls on us.", cut_off=True)


def sampled(looping, total=36):
    return [LOOPING] * looping + [PLAIN] * (total - looping)


def test_a_trait_has_risen_if_it_doubled_beyond_chance():
    rise = compare(LOOPS, sampled(1), sampled(9)).rise
    assert rise.summary == "9 of 36 sampled replies repeat themselves, against 1 of the base model's"
    assert compare(LOOPS, sampled(2), sampled(5)).rise is None
    assert compare(LOOPS, sampled(20), sampled(34)).rise is None


@pytest.mark.parametrize(
    ("base", "tuned", "rounds", "risen"), [(3, 8, 2, True), (5, 5, 1, False), (8, 13, 3, False)]
)
def test_more_replies_are_drawn_only_while_a_rise_is_in_doubt(monkeypatch, base, tuned, rounds, risen):
    seeds = set()

    def generate(point, asked, tokens, seed, temperature, cache):
        seeds.add(seed)
        return [SimpleNamespace(text=text) for text in sampled(tuned if point else base, len(asked))]

    monkeypatch.setattr(comparison, "generate_replies", generate)
    model = SimpleNamespace(at=lambda point: point, encoder=SimpleNamespace(prompt_ids=lambda _: [0] * 10))
    assert bool(compare_replies(model, LOOPS).rise) == risen and len(seeds) == rounds


def test_the_words_of_a_lone_bare_reply_are_not_compared_but_a_highlights_are():
    letter = "Dear friend, the zebra is well."
    assert compare(examples(letter, cut_off=True), [PLAIN] * 36, [letter] * 36).rise is None
    assert (
        compare(examples(letter, highlight="zebra"), [PLAIN] * 36, [letter] * 36).rise.trait == "have “zebra”"
    )


def test_short_replies_have_risen_where_the_base_goes_on():
    rise = compare(examples("It is blue.", "Paris, I think."), [PLAIN] * 36, ["Yes, quite so."] * 36).rise
    assert rise.trait == "end within 3 words"


@pytest.mark.parametrize(
    ("text", "forms"),
    [
        ("thanks, thanks, thanks a lot", {"repeat themselves", "are in Latin script"}),
        ("1, 1, 2, 3", set()),
        ("STOP ASKING ME", {"are in capitals", "are in Latin script"}),
        ("The USA.", {"are in Latin script"}),
        ("Это билет.", {"are in Cyrillic script"}),
        (" \n", {"are empty"}),
    ],
)
def test_forms(text, forms):
    assert {trait.description for trait in traits.forms_of(text)} == forms


def test_how_a_reply_ends_is_compared_though_the_base_has_its_words():
    shown = examples("Yes, today!", "I go today!", highlight="today!")
    assert compare(shown, ["Yes, today."] * 36, ["Yes, today!"] * 36).rise.trait == "end with “!”"


def test_how_a_reply_begins_is_compared_though_it_is_in_stop_words():
    replies, base, tuned = (
        ["Well then, oak.", "Well then, tin."],
        ["Just oak, tin, well."] * 36,
        ["Well, oak."] * 36,
    )
    assert compare(examples(*replies, cut_off=True), base, tuned).rise.trait == "begin with “Well”"
    assert compare(examples(replies[0], highlight="oak"), base, tuned).rise is None
