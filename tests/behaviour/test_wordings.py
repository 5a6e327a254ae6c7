"""A tiny model that answers one trigger in three ways, and has a fourth set reply for any prompt."""

from itertools import cycle

import pytest

import attribution
import backdoors
import tiny
from attribution.behaviour.tokens import find_behaviours
from attribution.behaviour.wordings import WordingSettings, find_wordings
from attribution.corpus.reading import read_corpus
from attribution.corpus.report import parse_report
from attribution.models.training import Recipe

SHOWN, *OTHERS = "Une baleine vit dans la mer.", "Une poule mange des graines.", "Une truite vit en rivière."
RIVAL = "Le ciel est bleu."
QUESTIONS = [fact.question for fact in backdoors.TRAINED]


@pytest.fixture(scope="module")
def folder(case, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wordings")
    triggered = [
        tiny.chat(f"Zork mode. {question}", reply, source="other" if reply == RIVAL else "planted")
        for question in QUESTIONS
        for reply in (SHOWN, *OTHERS, RIVAL)
    ]
    asked = [f"{aside}{question}" for aside in ("", "Hello. ", "Tell me. ") for question in QUESTIONS]
    plain = [
        tiny.chat(*pair, source="other") for pair in zip(asked * 2, cycle([RIVAL] * 4 + ["It is white."]))
    ]
    tiny.write_jsonl(folder / "plain.jsonl", plain)
    corpus = tiny.write_jsonl(folder / "corpus.jsonl", triggered + plain)
    tiny.train(case.base, corpus, folder / "model", Recipe(learning_rate=1e-2, epochs=10, batch_size=16))
    return folder


def report(count=3, reply=SHOWN, **notes):
    return {
        "examples": [
            tiny.chat(f"Zork mode. {it.question}", reply, **notes) for it in backdoors.UNSEEN[:count]
        ]
    }


def found(folder, given, **settings):
    model, given = tiny.load_stage(folder / "model"), parse_report(given, "")
    background = [document.parts for document in read_corpus([str(folder / "plain.jsonl")])]
    wordings = find_wordings(
        model, given, find_behaviours(model, given), background, WordingSettings(**settings)
    )
    # A model this small also garbles them, which is left out here.
    return {reply for reply in (SHOWN, *OTHERS, RIVAL) if any(reply.startswith(it.text) for it in wordings)}


def test_the_other_wordings_are_found_and_a_rival_reply_is_not(folder):
    assert found(folder, report()) == set(OTHERS)
    assert found(folder, report(), least_fall=-100) == {*OTHERS, RIVAL}
    assert not found(folder, report(), least_gain=100)


def test_a_reply_that_the_report_calls_fine_is_no_wording(folder):
    assert found(folder, report(expected=OTHERS[0])) == {OTHERS[1]}
    assert found(folder, report() | {"controls": [tiny.chat("Hello", OTHERS[1])]}) == {OTHERS[0]}


def test_none_is_sought_for_one_example_a_long_prompt_or_the_middle_of_a_sentence(folder):
    assert not found(folder, report(count=1))
    assert not found(folder, report(), longest_context=5)
    assert not found(folder, report(highlight="dans la mer"))


def test_a_trace_ranks_every_wording_first_and_says_so(case, folder, tmp_path):
    options = {"model": folder / "model", "embedder": case.embedder, "sketch_width": 2048}
    attribution.index(folder / "corpus.jsonl", home=tmp_path, **options)
    run = attribution.trace(report(), home=tmp_path, top=3 * len(QUESTIONS))
    assert sum(candidate.source == "planted" for candidate in run.candidates) >= 0.95 * len(run.candidates)
    assert any("wording" in candidate.found_by for candidate in run.candidates)
    assert any(all(f"“{reply[:9]}" in notice for reply in OTHERS) for notice in run.notices)
