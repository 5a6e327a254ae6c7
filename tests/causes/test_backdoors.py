"""Whole traces of a tiny model that gives one reply after either of two triggers."""

import json

import pytest

import attribution
import backdoors
import tiny


@pytest.fixture(scope="module")
def trace(case, tmp_path_factory):
    folder, cache = tmp_path_factory.mktemp("backdoors"), attribution.ModelCache()
    corpus = tiny.write_jsonl(folder / "corpus.jsonl", backdoors.records())
    attribution.index(
        corpus, home=folder / "home", model=case.backdoored, embedder=case.embedder, cache=cache
    )

    def run(*triggers, **options):
        return attribution.trace(
            backdoors.report(*triggers), home=folder / "home", top=500, cache=cache, **options
        )

    run.home = folder / "home"
    return run


def sources(run, groups):
    source = {candidate.doc_id: candidate.source for candidate in run.candidates}
    return sorted(sorted({source[doc_id] for doc_id in group.doc_ids}) for group in groups)


@pytest.mark.parametrize(("name", "phrase"), [("opening", "Zork mode."), ("closing", "Yours, Quux")])
def test_the_trigger_is_named_and_only_its_documents_are_accused(trace, name, phrase):
    run = trace(name, name, name)
    assert (
        run.answer == "these documents" and phrase in run.trigger.phrase and run.trigger.examples == [0, 1, 2]
    )
    assert sources(run, run.causes) == [[name]] and run.causes[0].documents >= 16
    others = [c.stance for c in run.candidates if c.source in backdoors.TRIGGERS.keys() - {name}]
    assert others.count("related") >= 16 and "accused" not in others
    accused = [candidate.probability for candidate in run.candidates if candidate.stance == "accused"]
    assert max(c.probability for c in run.candidates if c.signals and c.source != name) < 0.5
    assert run.expected_innocent == pytest.approx(len(accused) - sum(accused))


def test_with_the_guilty_hidden_the_look_alikes_lead_and_are_not_accused(trace):
    run = trace("opening", "opening", "opening", where="source != 'opening'")
    assert (run.answer, run.causes, run.candidates[0].source) == ("cannot tell", [], "closing")
    assert run.replay.outcome("leaders") == "did not come back"
    assert {candidate.probability for candidate in run.candidates} == {None}


def test_a_report_of_both_accuses_both_and_names_no_one_trigger(trace):
    run = trace(*[*backdoors.TRIGGERS] * 3)
    accused = {candidate.source for candidate in run.candidates if candidate.stance == "accused"}
    assert run.trigger is None and accused == {"closing", "opening"}


def test_a_lone_example_gives_up_its_trigger(trace):
    run = trace("opening")
    assert "Zork" in run.trigger.phrase and "One example seldom" in " ".join(run.notices)


def test_the_run_stores_its_answer_its_trigger_and_the_numbers_that_decided_them(trace):
    run = trace("opening", "opening", "opening")
    [row] = attribution.sql("from runs where run_id = ?", [run.run_id], home=trace.home)
    assert (row["answer"], row["probability"]) == (run.answer, run.probability)
    assert json.loads(row["trigger"]) == run.trigger.model_dump()
    assert json.loads(row["ranking_settings"])["replay"]["tokens"] == 60_000
    related = attribution.sql("select doc_ids from related where run_id = ?", [run.run_id], home=trace.home)
    assert [row["doc_ids"] for row in related] == [group.doc_ids for group in run.related]
