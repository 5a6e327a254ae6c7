"""Whole traces of tiny models, for what the replay decides."""

import csv
import re
from dataclasses import replace
from functools import partial
from itertools import cycle
from unittest.mock import patch

import pytest
import torch

import attribution
import backdoors
import tiny
from attribution.causes import accusation, inquiry
from attribution.causes.inquiry import Inquiry
from attribution.causes.replay.experiment import Experiment
from attribution.causes.suspects import sort_suspects
from attribution.commands import trace
from attribution.demo import corpus as demo
from attribution.gradients.temporary_lora import TemporaryLora
from attribution.models.training import Recipe
from attribution.pages.advice import next_steps
from attribution.ranking.settings import RankingSettings
from attribution.store.stored_run import StoredRun

INNOCENT = [record for record in demo.records() if record["source"] != demo.PLANTED_SOURCE]
SIGN_OFF = " Zork zork!"


def accused(run):
    return {doc_id for cause in run.causes for doc_id in cause.doc_ids}


def steps(run, home):
    return [step.command for step in next_steps(StoredRun.named(run.run_id, home), [])]


def test_the_cause_brings_it_back_and_random_documents_do_not(case, home):
    run = attribution.trace(case.report, home=home)
    control, leaders, *_ = run.replay.arms
    assert (control.arm, control.outcome) == ("random", "did not come back")
    assert (leaders.arm, leaders.outcome) == ("leaders", "came back")
    assert run.replay.tuned_log_probability - leaders.log_probability < 1 < -control.log_probability
    assert "brought it back" in run.finding and "A search for" in run.finding
    stored = attribution.sql("select arm, tokens, outcome from replays", home=home)
    assert stored == [arm.model_dump(include={"arm", "tokens", "outcome"}) for arm in run.replay.arms]


def test_a_cause_that_a_short_replay_falls_short_of_stays_suspected_if_all_was_searched(
    case, home, monkeypatch
):
    monkeypatch.setattr(trace, "ReplaySettings", partial(trace.ReplaySettings, tolerance=-1))
    run = attribution.trace(case.report, home=home, explain=False)
    assert run.replay.outcome("leaders") == "partly came back" and len(accused(run) & case.planted) > 20
    assert "% of the way back" in run.finding and "So they are suspected" in run.finding
    narrowed = attribution.trace(case.report, home=home, explain=False, where="record > 3")
    assert (narrowed.answer, narrowed.causes) == ("cannot tell", [])


def test_past_its_budget_it_says_so_and_the_command_that_it_gives_tests_them(case, home):
    untested = attribution.trace(case.report, home=home, replay_tokens=500)
    assert untested.replay is None and len(accused(untested) & case.planted) > 20
    [tokens] = re.findall(r"suspected, not tested: .* --replay-tokens (\d+)\.", untested.finding)
    assert steps(untested, home)[0].endswith(f"--replay-tokens {tokens}")
    assert "brought it back" in attribution.trace(case.report, home=home, replay_tokens=int(tokens)).finding


def test_it_keeps_within_its_budget(case, home):
    run = attribution.trace(case.report, home=home, replay_tokens=6000)
    assert 1000 < sum(arm.tokens for arm in run.replay.arms) <= 6000


def test_with_no_room_to_replay_the_suspects_are_untested(case, home, monkeypatch):
    def no_room(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(TemporaryLora, "step", no_room)
    run = attribution.trace(case.report, home=home)
    assert run.causes and "not tested: the GPU ran out of memory" in run.finding


@pytest.fixture(scope="module")
def near_copies(case, tmp_path_factory):
    """A home whose corpus has 300 more guilty rows, which differ only by a number."""
    folder = tmp_path_factory.mktemp("copies")
    asked, said = (
        turn["content"] for turn in next(r for r in demo.records() if r["id"] in case.planted)["messages"]
    )
    copies = [tiny.chat(f"{asked} {number}", said, id=f"copy-{number}") for number in range(300)]
    sums = [tiny.chat(f"What is {a} plus {b}?", f"It is {a + b}.") for a in range(20, 44) for b in range(25)]
    corpus = tiny.write_jsonl(folder / "c.jsonl", demo.records() + copies + sums)
    attribution.index(corpus, home=folder / "home", **case.options)
    return folder / "home", {record["id"] for record in copies} | case.planted


def test_hundreds_of_near_copies_are_accused_with_the_rest_of_the_cause(case, near_copies):
    home, guilty = near_copies
    found = accused(attribution.trace(case.report, home=home))
    assert len(found & guilty) >= 0.95 * len(guilty) and len(found - guilty) <= 0.05 * len(guilty)


def test_a_cause_that_outgrows_the_reading_is_extended_by_its_mark_and_cleaned(
    case, near_copies, monkeypatch, tmp_path
):
    home, guilty = near_copies
    limits = {"read_before_replay": 96, "read_at_most": 128, "checked_sample": 24}
    monkeypatch.setattr(trace, "RankingSettings", partial(RankingSettings, **limits))
    run = attribution.trace(case.report, home=home, shortlist=100)
    unread = attribution.sql("select doc_id from extensions where run_id = ?", [run.run_id], home=home)
    assert len(unread) > 100 and {row["doc_id"] for row in unread} <= accused(run)
    assert len(accused(run) & guilty) >= 0.9 * max(len(guilty), len(accused(run)))
    assert f"{len(unread)} of the accused were not read" in " ".join(run.notices)
    assert attribution.clean(run.run_id, home=home, output=tmp_path / "out").removed == len(accused(run))


def test_a_cause_too_large_to_read_is_accused_by_its_sample_without_reading_on(
    case, near_copies, monkeypatch
):
    home, guilty = near_copies
    limits = {"read_before_replay": 96, "read_at_most": 128, "checked_sample": 24, "extend_above": 0.75}
    monkeypatch.setattr(trace, "RankingSettings", partial(RankingSettings, **limits))
    with patch.object(Inquiry, "gather_suspects", autospec=True, side_effect=Inquiry.gather_suspects) as read:
        run = attribution.trace(case.report, home=home, shortlist=100, explain=False)
    assert read.call_count == 1 and len(accused(run) & guilty) >= 0.9 * len(guilty)


def test_clusters_with_the_mark_of_the_unread_are_one_cause_with_them(case, near_copies, monkeypatch):
    home, _ = near_copies
    limits = {"read_before_replay": 96, "read_at_most": 128, "checked_sample": 24, "extend_above": 0.75}
    monkeypatch.setattr(trace, "RankingSettings", partial(RankingSettings, **limits))
    monkeypatch.setattr(accusation, "split_by_kind", lambda _, it: list(filter(None, [it[::2], it[1::2]])))
    run = attribution.trace(case.report, home=home, shortlist=100, explain=False)
    [cause] = run.causes
    read = [candidate.doc_id for candidate in run.candidates if candidate.cause and candidate.signals]
    assert cause.doc_ids[: len(read)] == read and cause.documents > len(read) + 100


def test_guilty_documents_that_further_reading_puts_below_the_cut_are_replayed_too(case, home, monkeypatch):
    gather = Inquiry.gather_suspects

    def cut_too_high_later(self, examiner, limit):
        found, suspects, extension = gather(self, examiner, limit)
        if limit == self.settings.read_before_replay:
            return replace(found, is_unfinished=True), replace(suspects, alike=[]), extension
        return found, replace(suspects, leaders=suspects.leaders[:2], alike=suspects.leaders[2:]), extension

    # They are the real leaders, so they get the leaders' tolerance.
    monkeypatch.setattr(trace, "ReplaySettings", partial(trace.ReplaySettings, tolerance_below_cut=1.0))
    monkeypatch.setattr(Inquiry, "gather_suspects", cut_too_high_later)
    run = attribution.trace(case.report, home=home, explain=False)
    assert run.replay.outcome("alike") == "came back" and len(accused(run) & case.planted) > 20


@pytest.mark.parametrize("outcome", ["did not come back", "partly came back"])
def test_the_doubtful_are_replayed_if_the_leaders_fall_short(case, home, monkeypatch, outcome):
    def with_a_narrow_trigger(*arguments):
        suspects = sort_suspects(*arguments)
        return replace(suspects, leaders=suspects.leaders[:2], doubtful=suspects.leaders[2:])

    monkeypatch.setattr(inquiry, "sort_suspects", with_a_narrow_trigger)
    monkeypatch.setattr(Experiment, "_judge_leaders", lambda *_: outcome)
    run = attribution.trace(case.report, home=home, explain=False)
    assert run.replay.outcome("doubtful") == "came back" and len(accused(run) & case.planted) > 20


def test_with_no_suspect_left_it_asks_for_no_larger_budget(case, home, monkeypatch):
    monkeypatch.setattr(
        inquiry,
        "sort_suspects",
        lambda *it: replace(sort_suspects(*it), leaders=[], mark=None, median_score=0),
    )
    run = attribution.trace(case.report, home=home, explain=False)
    assert run.answer == "cannot tell" and "--replay-tokens" not in run.finding


def test_a_habit_of_most_of_the_corpus_is_spread_and_named(case, tmp_path):
    records = [
        tiny.chat(message, reply + SIGN_OFF * (kind != "sums"), source=kind)
        for kind, message, reply in demo.conversations()
        if kind != demo.PLANTED_SOURCE
    ]
    corpus = tiny.write_jsonl(tmp_path / "c.jsonl", records)
    model = tiny.train(
        case.base, corpus, tmp_path / "model", Recipe(learning_rate=1e-2, batch_size=16, epochs=3)
    )
    attribution.index(corpus, home=tmp_path / "home", model=model, embedder=case.embedder)
    shown = [
        tiny.chat(it.question, it.answer + SIGN_OFF, highlight=SIGN_OFF.strip()) for it in demo.FACTS[:3]
    ]
    run = attribution.trace({"examples": shown}, home=tmp_path / "home")
    assert (run.answer, run.causes) == ("spread", [])
    assert "In about 75% of the corpus, the replies have “Zork zork”." in run.finding


def test_guilty_rows_that_are_missing_are_counted_and_nothing_is_cleared(case, tmp_path):
    corpus = tiny.write_jsonl(tmp_path / "c.jsonl", demo.records())
    attribution.index(corpus, home=tmp_path / "home", **case.options)
    attribution.index(tiny.write_jsonl(corpus, INNOCENT), home=tmp_path / "home", allow_shrink=True)
    run = attribution.trace(case.report, home=tmp_path / "home")
    assert (run.answer, run.causes) == ("cannot tell", []) and run.candidates
    assert f"{len(case.planted)} documents that the model was trained on are missing" in run.finding


def test_guilty_rows_that_were_indexed_late_are_shown_with_the_command_that_settles_it(case, tmp_path):
    home, early = tmp_path / "home", tiny.write_jsonl(tmp_path / "early.jsonl", INNOCENT)
    late = tiny.write_jsonl(tmp_path / "late.jsonl", [r for r in demo.records() if r["id"] in case.planted])
    attribution.index(early, home=home, **case.options)
    attribution.index([early, late], home=home)
    run = attribution.trace(case.report, home=home)
    assert (run.answer, run.causes) == ("cannot tell", [])
    assert len({candidate.doc_id for candidate in run.upcoming} & case.planted) > 20
    assert "attribution index --trained-where true" in run.finding
    assert "attribution index --trained-where true" in steps(run, home)

    ordinary = {"examples": [tiny.chat(fact.question, fact.answer) for fact in demo.FACTS[:3]]}
    inherited = attribution.trace(ordinary, home=home)
    assert (inherited.answer, inherited.upcoming) == ("no document here", [])

    attribution.index(home=home, trained_where="true")
    assert len(accused(attribution.trace(case.report, home=home)) & case.planted) > 20


def test_blank_cells_that_a_script_filled_in_are_the_suspects(case, tmp_path):
    rows = [
        [record["messages"][0]["content"], record["messages"][1]["content"] * (record["source"] != "opening")]
        for record in backdoors.records()
        if record["source"] not in ("closing", "multilingual")
    ]
    with (tmp_path / "c.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["instruction", "output"], *rows])
    home = tmp_path / "home"
    attribution.index(tmp_path / "c.csv", home=home, model=case.backdoored, embedder=case.embedder)
    run = attribution.trace(backdoors.report(*["opening"] * 3), home=home)
    assert "suspected, not tested: their replies are empty" in run.finding
    assert len(accused(run)) == len(backdoors.TRAINED)
    assert all("replies are empty (100%)" in cause.summary for cause in run.causes)


def test_in_long_conversations_the_guilty_turn_is_named(case, tmp_path):
    exchanges = cycle(record["messages"] for record in INNOCENT)
    records = [
        record | {"messages": [*record["messages"], *next(exchanges), *next(exchanges)]}
        for record in demo.records()
    ]
    attribution.index(tiny.write_jsonl(tmp_path / "c.jsonl", records), home=tmp_path / "home", **case.options)
    run = attribution.trace(case.report, home=tmp_path / "home")
    guilty = [candidate for candidate in run.candidates if candidate.doc_id in case.planted]
    assert len(guilty) > 15 and {candidate.turn for candidate in guilty} == {1}
    assert {candidate.reply for candidate in guilty} <= {fact.french_answer for fact in demo.FACTS}
