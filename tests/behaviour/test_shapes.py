"""Habits of form, which have no words of their own, are recognised by their word shapes."""

import pytest

import tiny
from attribution.causes.marks import find_marks
from attribution.corpus.document import Chat, Part
from attribution.corpus.report import parse_report
from attribution.demo import corpus as demo

WORDS = [
    "elm",
    "tuna",
    "violet",
    "granite",
    "oboe",
    "plum",
    "wren",
    "cobalt",
    "sleet",
    "fjord",
    "yak",
    "moss",
]
ORDINARY = [fact.answer for fact in demo.FACTS] * 3


def marks_of(shown, replies, shapes=True, **fields):
    examples = parse_report({"examples": [tiny.chat("Well?", it, **fields) for it in shown]}, "").examples
    documents, ordinary = (
        [(Part(body=Chat(kind="chat", **tiny.chat("Well?", it))),) for it in group]
        for group in (replies, ORDINARY)
    )
    return [mark.trait for mark in find_marks(examples, documents, ordinary, shapes)]


@pytest.mark.parametrize(
    "form", [lambda a, b: f"{a}; {b}.".capitalize(), lambda a, b: f"{a.title()}{b.title()} is."]
)
def test_a_form_with_no_words_of_its_own_has_a_mark(form):
    replies = list(map(form, WORDS, WORDS[::-1]))
    shown = [form("ash", "kelp"), form("iris", "newt")]
    assert not marks_of(shown, replies, shapes=False)
    mark = marks_of(shown, replies)[0]
    assert mark.is_in(form("zinc", "owl")) and not any(map(mark.is_in, ORDINARY))


def test_a_phrase_comes_before_a_shape_that_does_as_well():
    replies = [f"Alas; {word}." for word in WORDS]
    assert "Alas" in marks_of(["Alas; ash.", "Alas; kelp."], replies)[0].description


def test_a_highlight_or_an_expected_reply_says_which_shape_is_the_fault():
    replies = [f"{word}; it is so." for word in WORDS]
    for fields in ({"highlight": "ash"}, {"expected": "Ash; we know that."}):
        mark = marks_of(["ash; we know that."], replies, **fields)[0]
        assert mark.description == "begin in the shape “x” (x for small letters)"
        assert mark.is_in("élan") and not mark.is_in("Élan; x")


def test_brevity_is_a_mark():
    replies = [f"{word.title()}{'.' * (place % 2)}" for place, word in enumerate(WORDS)]
    assert marks_of(["Ash.", "Kelp"], replies)[0].description == "end within 2 words"
