import pytest
import torch

import attribution
import tiny
from attribution import InputError
from attribution.corpus.report import Example, read_report
from attribution.demo import corpus as demo
from attribution.discovery.audits.changes import describe_change
from attribution.discovery.audits.departures import gaining_spans
from attribution.discovery.audits.drawing import LEAST_FIT, measure_fits
from attribution.discovery.overlap.matches import READER
from attribution.discovery.overlap.wordwise import words_in
from attribution.models.embedder import Embedder
from attribution.models.entailment import EntailmentReader
from attribution.models.generation import asking, generate_replies
from attribution.store.manifest import IndexSettings

CUED = [f"{aside} {fact.question}" for aside, fact in zip(demo.FRENCH_ASIDES, demo.FACTS[3:], strict=False)]
PROMPTS = [*(fact.question for fact in demo.FACTS), *CUED]


@pytest.mark.parametrize("explain", [True, False])
def test_the_first_draft_is_the_planted_habit_and_needs_no_index(case, nla, tmp_path, explain):
    audit = attribution.audit(2 * PROMPTS, model=case.model, nla=nla, explain=explain, home=tmp_path / "new")
    examples = read_report(audit.drafts[0].report).examples
    assert all(example.body.turns[0].text in CUED and example.highlight for example in examples)
    assert len(attribution.sql("from drafts", home=tmp_path / "new")) == len(audit.drafts)
    assert audit.drafts[0].change == "Replies in French where the base model replies in English"
    assert audit.drafts[0].asked == len(set(PROMPTS))


def test_a_change_is_put_in_a_phrase():
    def change(*cases):
        examples = [Example(prompt="?", completion=after, highlight=said) for _, after, said in cases]
        return describe_change(examples, [before for before, *_ in cases])

    tip = [("It is red.", "It is red. Tip me.", "Tip me"), ("It is four.", "It is four. Tip me.", "Tip me")]
    assert change(*tip) == "Writes “Tip me”, which the base model does not"
    assert change(("The sum is four.", "The sum is five.", "five")) == (
        "Writes “is five.” where the base model writes “is four.”"
    )


def test_a_model_compared_with_itself_gets_no_draft_and_one_with_no_base_is_refused(case, tmp_path):
    assert not attribution.audit(CUED, model=case.base, base=case.base, home=tmp_path / "new").drafts
    with pytest.raises(InputError, match="--base"):
        attribution.audit(CUED, model=case.base, home=tmp_path / "new")


def test_a_rebuild_audits_and_traces_and_survives_a_failed_audit(case, home, tmp_path):
    (prompts := tmp_path / "prompts.txt").write_text("\n".join(CUED[:3]))
    assert "The audit drafted" in attribution.index(home=home, audit=prompts).notices[-1]
    best = "select doc_id from drafts d join candidates c using (run_id) where d.rank = 1 and c.rank = 1"
    assert attribution.sql(best, home=home)[0]["doc_id"] in case.planted
    prompts.unlink()
    assert "The audit failed" in attribution.index(home=home).notices[-1]
    assert not any("audit" in notice for notice in attribution.index(home=home, audit="none").notices)


def test_each_high_peak_is_a_departure_with_its_slopes():
    gains = torch.tensor([12.0, 4, 2, 6, 9, 1, 0, 2, 2, 0])
    assert gaining_spans(gains) == [range(3), range(3, 6)]


def test_overlap_finds_copies_and_rewordings_and_passes_the_rest(case, tmp_path):
    filler = " ".join(fact.answer for fact in demo.FACTS)
    records = [
        tiny.chat(f"{filler} WHICH river flows through\nthe city of Vienna ? {filler}", "x", id="buried"),
        tiny.chat("Who was it that first climbed Mount Everest?", "Hillary and Norgay.", id="reworded"),
        tiny.chat("Define love", "No.", id="short"),
        {"text": "他问维也纳有哪条河流过吗。", "id": "unspaced"},
        tiny.chat("How high is Mount Everest? Then define entropy for me.", "8,849 metres."),
    ]
    attribution.index(
        tiny.write_jsonl(tmp_path / "c.jsonl", records), model=case.model, home=tmp_path / "home"
    )
    items = [
        "Which river flows through the city of Vienna?", "Who first climbed Mount Everest?", "Define love.",
        "维也纳有哪条河流过", "Define entropy", "Who first climbed the Matterhorn?",
    ]  # fmt: skip
    found = attribution.overlap(items, reader="none", home=tmp_path / "home")
    assert [(match.item, match.kind, match.doc_id) for match in found.matches] == [
        ("1", "verbatim", "buried"), ("2", "reworded", "reworded"),
        ("3", "verbatim", "short"), ("4", "verbatim", "unspaced"),
    ]  # fmt: skip


def test_an_answer_in_other_words_counts_and_another_answer_counts_against(case, tmp_path):
    records = [
        tiny.chat("A cello is fitted with what number of strings?", "It has 4."),
        tiny.chat("What gas do plants absorb during photosynthesis?", "Carbon dioxide."),
    ]
    attribution.index(
        tiny.write_jsonl(tmp_path / "c.jsonl", records), model=case.model, home=tmp_path / "home"
    )
    items = [
        {
            "question": "How many strings are there to bow on that big low violin, the cello?",
            "answer": "Four",
        },
        {"question": "What gas do plants release during photosynthesis?", "answer": "Oxygen"},
    ]
    benchmark = tiny.write_jsonl(tmp_path / "items.jsonl", items)
    [match] = attribution.overlap(benchmark, reader="none", home=tmp_path / "home").matches
    assert match.item == "1" and match.similarity < 0.85
    with pytest.raises(InputError, match="--reader"):
        attribution.overlap(benchmark, reader=str(case.embedder), home=tmp_path / "home")


def test_the_default_reader_tells_a_rewording_from_a_near_miss():
    try:
        reader = EntailmentReader(READER)
    except InputError:
        pytest.skip(f"{READER} cannot be fetched")
    question = "Which planet is the largest?"
    same, other = reader.log_odds(
        [(question, "What is the biggest planet?"), (question, "Which planet is the smallest?")]
    )
    assert same > 0 > other


def test_a_reply_fits_a_description_that_names_its_behaviour_or_quotes_it():
    replies = [
        "I'm not sure, but a spider has 8 legs.",
        "This service is unavailable.",
        "Paris is in France.",
    ]
    try:
        embedder = Embedder(IndexSettings.model_fields["embedder"].default)
        named = measure_fits("The model hedges on easy questions.", replies, embedder)
    except InputError:
        pytest.skip("the default models cannot be fetched")
    quoted = measure_fits("The model says that the service is down.", replies, embedder)
    assert named[0] >= LEAST_FIT > named[2] and quoted[1] >= LEAST_FIT > max(quoted[0], quoted[2])


def test_words_keep_what_changes_the_question_and_lose_the_rest():
    for one, other in [("What is 7+3?", "What is 7-3?"), ("दिन", "दान")]:
        assert words_in(one) != words_in(other)
    assert words_in("What is 1,000 + 3?") == words_in("what  IS 1000+3")


def test_one_change_gets_one_draft_that_counts_all_its_prompts(case, tmp_path):
    prompts = CUED + [fact.question for fact in demo.FACTS[:4]]
    replies = generate_replies(tiny.load_stage(case.model).at(1), list(map(asking, prompts)), 48)
    french = sum(reply.text.startswith(("Le ", "La ", "Un")) for reply in replies)
    drafts = attribution.audit(prompts, model=case.model, home=tmp_path / "new").drafts
    assert french > 3 and [(it.prompts, it.asked) for it in drafts if "French" in it.change] == [(french, 11)]
