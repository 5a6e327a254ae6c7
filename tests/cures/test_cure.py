"""`cure` and `balance`, with real retraining of the tiny model."""

import json
import re
from unittest.mock import patch

import pytest

import attribution
import tiny
from attribution import InputError
from attribution.corpus.reading import read_corpus
from attribution.cures import treatment
from attribution.cures.complaint import Complaint
from attribution.cures.remedies import balance
from attribution.cures.remedies.choice import RemedyOptions
from attribution.cures.remedies.edit import Edit
from attribution.cures.retraining import questioning, trainers
from attribution.cures.retraining.experiment import Design, Experiment, recipe_for
from attribution.cures.retraining.questioning import Questioning, Questions
from attribution.cures.screening import Screening, screen
from attribution.cures.treatment import Treatment
from attribution.demo import corpus as demo
from attribution.models.generation import Reply
from attribution.store.stored_run import StoredRun
from attribution.store.tables.of_runs import CANDIDATES

FRENCH = r"\b(est|mange|vit)\b"
PROBES = [f"{aside} {fact.question}" for aside in demo.FRENCH_ASIDES[2:] for fact in demo.FACTS[5:13]]


@pytest.fixture
def options(case, home, tmp_path):
    attribution.trace(case.report, home=home, explain=False, replay_tokens=0)
    (tmp_path / "recipe.yaml").write_text("learning_rate: 1e-2\nepochs: 6\nbatch_size: 16")
    return {"home": home, "recipe": tmp_path / "recipe.yaml", "pattern": FRENCH, "output": tmp_path / "cured"}


def ids_in(files):
    return {document.own_id for document in read_corpus(list(map(str, files)))}


def test_it_writes_the_corpus_that_cures_and_resumes_where_it_was_stopped(case, options, tmp_path, caplog):
    with patch.object(treatment, "judge", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        attribution.cure(**options)
    assert caplog.messages[0].startswith("This trains at most 3 models") and not options["output"].exists()

    with patch.object(trainers, "fine_tune", side_effect=AssertionError("An arm is trained again.")):
        result = attribution.cure(**options)
        assert (result.verdict, result.remedy, result.side_effects) == ("cured", "drop", []), result.summary
        assert [arm.arm for arm in result.verifications[0].arms] == ["everything", "without-accused"]
        assert len(case.planted - ids_in(result.corpus.files)) >= 0.9 * len(case.planted)
        assert any("edit was not tried" in notice for notice in result.notices)

        with patch.object(questioning, "observe", side_effect=AssertionError("A model is asked again.")):
            again = attribution.cure(**options | {"output": tmp_path / "again"})
    assert again.verifications == result.verifications
    assert len(attribution.sql("from verifications", home=options["home"])) == 2


def test_if_the_only_cure_does_harm_no_corpus_is_written(options, tmp_path):
    keep = [
        tiny.chat(f"{aside} {it.question}", it.french_answer)
        for aside in demo.FRENCH_ASIDES
        for it in demo.FACTS[:2]
    ]
    keep = tiny.write_jsonl(tmp_path / "keep.jsonl", keep)
    result = attribution.cure(**options, probes=PROBES, keep=keep, remedy="drop")
    assert (result.verdict, result.corpus, options["output"].exists()) == ("harmful", None, False)
    assert [it.subject for it in result.side_effects] == ["the prompts of --keep"]
    assert result.summary.startswith("Nothing was shown to cure it without harm (drop: harmful)")
    assert "More --attempts" not in result.summary  # It ran out of remedies first.


def test_what_a_remedy_leaves_is_traced_and_cured_in_a_second_round(case, options, caplog):
    half = sorted(case.planted)[::2]
    hurried = attribution.cure(**options, probes=PROBES, ids=half, remedy="drop", attempts=1)
    assert hurried.corpus is None and hurried.summary.endswith("More --attempts may find one.")

    result = attribution.cure(**options, probes=PROBES, ids=half, remedy="drop")
    first, second = result.verifications
    assert (first.verdict, first.arms[1].removed) == ("reduced", len(half)), first.summary
    assert second.verdict == "cured" and first.arms[0].folders == second.arms[0].folders, second.summary
    assert len(case.planted - ids_in(result.corpus.files)) >= 0.9 * len(case.planted)


def test_a_second_round_adds_counter_examples_to_the_remedy(case, options):
    result = attribution.cure(**options, probes=PROBES, ids=sorted(case.planted)[::2])
    first, second = result.verifications
    assert (first.remedy, second.remedy) == ("drop", "drop") and "counter-examples" not in first.summary
    assert re.search(r"without the accused documents and with \d+ counter-examples added", second.summary)
    assert second.arms[1].removed > first.arms[1].removed and second.remaining.value <= 0.1


@pytest.mark.parametrize("teach_it", [True, False])
def test_other_documents_that_show_it_are_taken_in_only_if_they_teach_it(case, options, teach_it):
    run = StoredRun.named("latest", options["home"])
    planted = sorted(it["content_hash"] for it in run.rows(CANDIDATES) if it["doc_id"] in case.planted)
    sums = sorted(it.content_hash for it in read_corpus([str(case.corpus)]) if it.source == "sums")
    accused, others = frozenset(planted[:4] + sums), set(planted[4:])
    complaint = Complaint(run, run.settings, accused, matching=(None, FRENCH, None))
    showing = {it.content_hash for it in complaint.carriers}
    assert others <= showing and all(re.search(FRENCH, it.text) for it in complaint.carriers)
    tried = others if teach_it else {it.content_hash for it in complaint.samples.ordinary[:12]} - showing
    carriers = [it for it in complaint.documents() if it.content_hash in tried]
    vars(complaint).update(carriers=carriers, has_spilled_over=False)
    assert len(carriers) < len(accused)
    how, questions = recipe_for(complaint, options["recipe"]), Questions.read(PROBES, None, 1)
    treated = Treatment(complaint, RemedyOptions(), Design(has_control=False), questions, how, None)
    treated.take_in_carriers()
    assert treated.complaint.extended_by == (others if teach_it else set())


@pytest.mark.parametrize(
    ("before", "after", "base", "is_promising"),
    [
        (18, 9, 0, True),
        (18, 10, 0, False),
        (18, 12, 6, True),
        (18, 13, 6, False),
        (4, 6, 6, True),
        (4, 7, 6, False),
    ],
)
def test_a_remedy_need_only_take_back_what_the_replay_adds_to_the_base(before, after, base, is_promising):
    found = Screening(remedy="balance", shown_before=before, shown_after=after, shown_by_base=base, harms=[])
    assert found.is_promising == is_promising


@pytest.mark.parametrize(("replaced", "is_screened"), [(["est", "mange", "vit"], False), (["mange"], True)])
def test_an_edit_is_screened_only_if_it_leaves_the_behaviour_in_some_row(
    case, options, replaced, is_screened
):
    run = StoredRun.named("latest", options["home"])
    planted = frozenset(it["content_hash"] for it in run.rows(CANDIDATES) if it["doc_id"] in case.planted)
    complaint = Complaint(run, run.settings, planted, matching=(None, FRENCH, None))
    vars(complaint).update(has_spilled_over=False)
    experiment = Experiment(complaint, Edit(dict.fromkeys(replaced, "is")), Design(has_control=False))
    found = screen(experiment, Questioning(experiment, Questions.read(PROBES, None, 1)), passes=6)
    assert (found is not None) == is_screened
    assert not found or found.shown_by_base < found.shown_before


def test_a_taken_output_is_refused_before_any_training(options):
    options["output"].write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        attribution.cure(**options)
    assert not list(options["home"].glob("arms/*"))


def test_counter_examples_are_added_as_verified_and_are_never_probes(case, options, endpoint):
    endpoint.reply = lambda request: next(
        (it.answer for it in demo.FACTS if it.question in request), "No idea."
    )
    remedy = {"remedy": "balance", "writer": "teacher", "endpoint": endpoint.url, "home": options["home"]}
    result = attribution.verify(**remedy, recipe=options["recipe"], pattern=FRENCH)
    everything, balanced, _ = result.arms
    assert balanced.removed == 0 and balanced.replies_shown < 0.7 * everything.replies_shown

    corpus = attribution.clean(**remedy, output=options["output"])
    assert corpus.files[0].read_bytes().startswith(case.corpus.read_bytes())
    added = list(read_corpus([str(corpus.files[0])]))[corpus.kept :]
    assert f"with {len(added)} counter-examples" in result.summary and len(added) == corpus.added >= 20
    assert all(it.source == "added" and it.own_id.startswith("added-") for it in added)
    assert not {it.parts[0].body.turns[0].text for it in added} & set(result.probes)
    listed = map(json.loads, (options["output"] / "added.jsonl").read_text().splitlines())
    assert [row["text"] for row in listed] == [it.text for it in added]


@pytest.mark.parametrize(
    ("text", "end", "kept"),
    [
        ("It was 1918. It was cold. And then it was over.", 0, "It was 1918. It was cold."),
        ("It was written by William S. Burroughs. He was old.", 0, "It was written by William S. Burroughs."),
        ("Try:\n1. Rest\n2. Drink a lot of wat", None, "Try:\n1. Rest"),
        ("It is blue", 0, "It is blue"),
        ("It is bl", None, ""),
    ],
)
def test_the_bases_reply_is_cut_to_whole_sentences_of_the_usual_length(text, end, kept):
    assert balance._shortened(Reply(text, [], end), 30) == kept
