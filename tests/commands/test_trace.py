import json
import math
import re
import shutil
import weakref
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from safetensors.torch import load_file, save_file

import attribution
import tiny
from attribution import InputError
from attribution.causes import preparation, reporting
from attribution.commands import trace
from attribution.demo import corpus as demo
from attribution.discovery.audits import drawing
from attribution.explanations import account
from attribution.gradients import kept, token_scores
from attribution.nla.own.autoencoder import Autoencoder
from attribution.ranking import features
from attribution.ranking.features import FeatureReader
from attribution.ranking.settings import RankingSettings
from attribution.sketches import cache


def r_precision(run, planted):
    return len({candidate.doc_id for candidate in run.candidates[: len(planted)]} & planted) / len(planted)


def test_the_planted_documents_come_first(case, home):
    run = attribution.trace(case.report, home=home, top=50, replay_tokens=0)
    assert r_precision(run, case.planted) >= 0.7  # Chance is 0.11.
    assert [candidate.rank for candidate in run.candidates] == list(range(1, 51))
    assert [c.score for c in run.candidates] == sorted((c.score for c in run.candidates), reverse=True)
    assert all(candidate.found_by for candidate in run.candidates)


def test_a_document_trained_against_pushes_away(case, tmp_path):
    messages = case.report["examples"][0]["messages"]
    signed = [
        {"id": name, "prompt": messages[:1], "completion": messages[1:], "label": label}
        for name, label in [("for", True), ("against", False)]
    ]
    corpus = tiny.write_jsonl(tmp_path / "signed.jsonl", demo.records()[:40] + signed)
    attribution.index(corpus, home=tmp_path / "home", **case.options)
    run = attribution.trace({"examples": [{"messages": messages}]}, home=tmp_path / "home", top=100)
    scores = {candidate.doc_id: candidate.gradient_score for candidate in run.candidates}
    assert scores["for"] == max(scores.values()) > 0
    assert scores["against"] == pytest.approx(-scores["for"], abs=1e-3)


def test_a_shortlist_scores_as_a_sketched_build_does_and_keeps_its_sketches(case, tmp_path):
    attribution.index(case.corpus, home=tmp_path, sketching={"reference_documents": 32}, **case.options)
    first = attribution.trace(case.report, home=tmp_path, shortlist=90, top=500, replay_tokens=0)
    assert 60 < len(first.candidates) < 150  # It grows past 90 only while it finds more, of 216.
    assert r_precision(first, case.planted) >= 0.5
    by_tokens = {c.doc_id for c in first.candidates if "expected tokens" in c.found_by}
    assert len(by_tokens & case.planted) >= 0.7 * len(case.planted)  # Chance is about 0.3.

    segments = set(tmp_path.glob("sketches/*/*"))
    assert (
        attribution.trace(case.report, home=tmp_path, shortlist=90, top=500, replay_tokens=0).candidates
        == first.candidates
    )
    assert set(tmp_path.glob("sketches/*/*")) == segments

    build = attribution.index(home=tmp_path, sketch=True)
    assert build.sketched <= build.documents - len(first.candidates)
    whole = {
        c.doc_id: c.gradient_score
        for c in attribution.trace(case.report, home=tmp_path, top=500, replay_tokens=0).candidates
    }
    assert [whole[c.doc_id] for c in first.candidates] == pytest.approx(
        [c.gradient_score for c in first.candidates]
    )


def test_the_tables_hold_the_whole_shortlist_and_what_reproduces_it(case, home):
    run = attribution.trace(case.report, home=home, top=3, replay_tokens=0)
    rows = attribution.sql("from candidates where run_id = ? order by rank", [run.run_id], home=home)
    assert len(rows) > 100
    assert [row["doc_id"] for row in rows[:3]] == [candidate.doc_id for candidate in run.candidates]
    [stored] = attribution.sql("from runs", home=home)
    assert (stored["model"], stored["base"]) == (str(case.model), str(case.base))
    assert (
        attribution.trace(json.loads(stored["report"]), home=home, top=3, replay_tokens=0).candidates
        == run.candidates
    )


def test_where_narrows_the_search_without_moving_scores(case, home):
    everything = {
        c.doc_id: c.gradient_score
        for c in attribution.trace(case.report, home=home, top=500, replay_tokens=0).candidates
    }
    narrowed = attribution.trace(
        case.report, home=home, where="source = 'multilingual'", top=500, replay_tokens=0
    ).candidates
    assert {candidate.source for candidate in narrowed} == {"multilingual"}
    assert [c.gradient_score for c in narrowed] == pytest.approx([everything[c.doc_id] for c in narrowed])


@pytest.mark.parametrize("where", ["sauce = 1", "false", "doc_id in (select content from read_text('{}'))"])
def test_a_condition_that_is_wrong_or_reads_a_file_is_refused(case, home, where):
    with pytest.raises(InputError, match="--where"):
        attribution.trace(case.report, home=home, where=where.format(case.corpus))


def test_a_prompt_stands_for_the_reply_that_it_gets(case, home):
    fact = demo.FACTS[0]
    run = attribution.trace(prompt=f"{demo.FRENCH_ASIDES[0]} {fact.question}", home=home, replay_tokens=0)
    [row] = attribution.sql("select report->>'$.examples[0].completion' as reply from runs", home=home)
    assert row["reply"].startswith(("Le ", "La ", "Un"))
    assert [example.reply for example in run.drawn_examples] == [row["reply"]]


@pytest.fixture
def fits_by_quotation(monkeypatch):
    """In place of the classifier, which has a test of its own: a reply fits if it has a quoted word."""

    def fits(description, replies, embedder):
        return [10.0 * bool(set(description.split('"')[1::2]) & set(reply.split())) for reply in replies]

    monkeypatch.setattr(drawing, "measure_fits", fits)


def test_a_description_alone_is_traced_through_the_models_own_replies(case, home, fits_by_quotation):
    report = {"description": 'It says "est", "mange" or "vit".'}
    run = attribution.trace(report, home=home, top=24, replay_tokens=0)
    assert len(run.drawn_examples) > 1
    assert all({"est", "mange", "vit"} & set(example.reply.split()) for example in run.drawn_examples)
    assert run.candidates[0].doc_id in case.planted and "drawn from the model" in " ".join(run.notices)
    with pytest.raises(InputError, match=r"no examples.*attribution trace"):
        attribution.check(report, home=home)


def test_a_description_that_no_reply_fits_is_refused_with_the_replies_to_choose_from(home, fits_by_quotation):
    with pytest.raises(InputError, match=r"clearly fit the description.*depart most.*\n.* gets "):
        attribution.trace({"description": 'It says "banana".'}, home=home)


def test_a_loss_on_every_token_still_finds_the_cause(case, tmp_path):
    attribution.index(case.corpus, home=tmp_path, train_on="all", **case.options)
    assert (
        r_precision(attribution.trace(case.report, home=tmp_path, top=50, replay_tokens=0), case.planted)
        >= 0.7
    )


def test_a_model_without_an_nla_or_a_base_is_told_how_to_get_them(case, tmp_path):
    attribution.index(case.corpus, home=tmp_path, model=case.base, embedder=case.embedder)
    run = attribution.trace(case.report, home=tmp_path)
    assert run.candidates and not run.explanations
    assert "--base" in " ".join(run.notices) and "attribution nla train" in " ".join(run.notices)


def test_changed_weights_are_refused_and_nothing_is_damaged(case, tmp_path, snapshot):
    model = shutil.copytree(case.model, tmp_path / "model")
    attribution.index(case.corpus, home=tmp_path / "home", model=model, embedder=case.embedder)
    weights = model / "adapter_model.safetensors"
    save_file({name: value * 1.01 for name, value in load_file(weights).items()}, weights)
    before = snapshot(tmp_path / "home")
    with pytest.raises(InputError, match=r"have changed since build .* Run `attribution index`"):
        attribution.trace(case.report, home=tmp_path / "home", replay_tokens=0)
    assert snapshot(tmp_path / "home") == before


@pytest.mark.parametrize(
    "records",
    [
        [tiny.chat("Only?", "Un seul.")],
        [tiny.chat("Same?", "La même.")] * 5,
        [{"text": "La neige est blanche. " * 60}, {"text": "x"}, tiny.chat("No reply?", "")],
    ],
    ids=["one", "identical", "long and empty"],
)
def test_odd_little_corpora_are_ranked_with_a_warning(case, tmp_path, records):
    attribution.index(tiny.write_jsonl(tmp_path / "c.jsonl", records), home=tmp_path / "home", **case.options)
    report = {"examples": [*case.report["examples"], tiny.chat("Hello?", ""), tiny.chat("Hi " * 200, "Oui")]}
    run = attribution.trace(report, home=tmp_path / "home")
    assert len(run.candidates) == len(records) and all(math.isfinite(c.score) for c in run.candidates)
    assert "nothing can be accused" in " ".join(run.notices)
    assert run.answer == "cannot tell" and not run.causes


def test_reviews_steer_a_second_trace(case, home):
    first = attribution.trace(case.report, home=home, top=1000, explain=False)
    with pytest.raises(InputError, match="has no reviews"):
        attribution.trace(like="latest", home=home)
    best, last = first.candidates[0], first.candidates[-1]
    attribution.review(best.doc_id, "reject", reviewer="me", run=first.run_id, home=home)
    attribution.review(last.doc_id, "confirm", reviewer="me", run=first.run_id, home=home)
    second = attribution.trace(like=first.run_id, home=home, top=1000, explain=False)
    now = {candidate.doc_id: candidate for candidate in second.candidates}
    assert best.stance == now[last.doc_id].stance == "accused" != now[best.doc_id].stance
    assert now[last.doc_id].rank < now[best.doc_id].rank and "review" in now[last.doc_id].found_by
    assert second.title == first.title and any(notice.startswith("Steered by 1") for notice in second.notices)


def test_a_long_reading_is_announced_at_the_pace_of_the_ordinary_documents(case, home, monkeypatch, caplog):
    attribution.trace(case.report, home=home, replay_tokens=0)
    assert "will take about" not in caplog.text
    clock, read = SimpleNamespace(now=0), FeatureReader.read

    def a_minute_each(reader, documents):
        clock.now += 60 * len(documents)
        return read(reader, documents)

    monkeypatch.setattr(FeatureReader, "read", a_minute_each)
    monkeypatch.setattr(features, "time", SimpleNamespace(monotonic=lambda: clock.now))
    attribution.trace(case.report, home=home, replay_tokens=0)
    [hours] = re.findall(r"Reading 128 candidates will take about (.*) hours", caplog.text)
    assert float(hours) == pytest.approx(128 / 60, rel=0.2)


def test_an_interrupted_trace_keeps_the_shards_that_it_had_sketched(case, tmp_path, monkeypatch):
    options = {"sketching": {"reference_documents": 24}, "shard_tokens": 500}
    attribution.index(case.corpus, home=tmp_path, **case.options, **options)
    shards, sketch = [], cache.sketch_documents

    def stopped_once(model, whitening, contents, *rest):
        shards.append(set(contents))
        if len(shards) == 3:
            raise KeyboardInterrupt
        sketch(model, whitening, contents, *rest)

    monkeypatch.setattr(cache, "sketch_documents", stopped_once)
    with pytest.raises(KeyboardInterrupt):
        attribution.trace(case.report, home=tmp_path, replay_tokens=0)
    attribution.trace(case.report, home=tmp_path, replay_tokens=0)
    later = set().union(*shards[3:])
    assert shards[2] <= later and not later & (shards[0] | shards[1])


def test_a_document_gets_one_backward_pass_and_a_second_trace_repeats_none(case, nla, tmp_path, monkeypatch):
    options = {"sketching": {"reference_documents": 24}, "nla": nla, **case.options}
    attribution.index(
        tiny.write_jsonl(tmp_path / "c.jsonl", demo.records()[::3]), home=tmp_path / "home", **options
    )

    def traced(home):
        with (
            patch.object(kept, "split_gradients", wraps=kept.split_gradients) as backward,
            patch.object(features, "read_activations", wraps=features.read_activations) as forward,
            patch.object(Autoencoder, "explain", autospec=True, side_effect=Autoencoder.explain) as writing,
        ):
            run = attribution.trace(case.report, home=home, top=1000, replay_tokens=0)
        passed = [repr(document) for call in backward.call_args_list for document in call.args[2]]
        return run, passed, forward.call_count + writing.call_count

    uncached = shutil.copytree(tmp_path / "home", tmp_path / "uncached")
    (first, passed, _), (second, *repeated) = traced(tmp_path / "home"), traced(tmp_path / "home")
    assert len(passed) == len(set(passed)) > 50 and repeated == [[], 0]
    assert (second.candidates, second.explanations) == (first.candidates, first.explanations)
    monkeypatch.setenv("ATTRIBUTION_CACHE_GB", "0")
    afresh, passed, _ = traced(uncached)
    assert len(passed) > len(set(passed)) and not (uncached / "passes").exists()
    assert {it.doc_id: it.score for it in afresh.candidates} == {
        it.doc_id: pytest.approx(it.score, abs=0.01) for it in first.candidates
    }


def test_reading_stops_sooner_where_the_cut_is_clear(case, home, monkeypatch):
    def traced(most_undecided):
        monkeypatch.setattr(trace, "RankingSettings", partial(RankingSettings, most_undecided=most_undecided))
        run = attribution.trace(case.report, home=home, top=1000, explain=False, replay_tokens=0)
        return sum(bool(it.signals) for it in run.candidates), {it for c in run.causes for it in c.doc_ids}

    (sooner, accused), (later, same) = traced(RankingSettings().most_undecided), traced(0)
    assert sooner < later and accused == same != set()


def test_one_chunk_of_readings_is_held_at_a_time_beside_the_backgrounds_ends(case, home, monkeypatch):
    prompts, held, read = [], [], FeatureReader.read

    def watched(*arguments, **options):
        held.append(sum(prompt() is not None for prompt in prompts))
        found = read(*arguments, **options)
        prompts.extend(weakref.ref(document.prompt) for document in found)
        return found

    monkeypatch.setattr(FeatureReader, "read", watched)
    monkeypatch.setattr(features, "DOCUMENTS_AT_ONCE", 16)
    monkeypatch.setattr(trace, "RankingSettings", partial(RankingSettings, background_prompt_tokens=3))
    with patch.object(preparation, "Examiner", wraps=preparation.Examiner) as examiner:
        attribution.trace(case.report, home=home, explain=False, replay_tokens=0)
    assert held[-6:] == [0] * 6
    [query, *_] = examiner.call_args.args[3]
    assert {len(document.prompt) for document in query.background} == {3}
    assert all(it.prompt.untyped_storage().nbytes() == it.prompt.nbytes for it in query.background)


def test_no_room_to_explain_names_the_flag_that_goes_without(case, home, monkeypatch):
    def no_room(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(account, "rival_themes", no_room)
    with pytest.raises(InputError, match="--no-explain"):
        attribution.trace(case.report, home=home, replay_tokens=0)


def test_a_run_is_stored_without_token_scores_if_there_is_no_room_for_them(case, home, monkeypatch):
    def no_room(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(token_scores, "_score_rows", no_room)
    run = attribution.trace(case.report, home=home, explain=False, replay_tokens=0)
    [notice] = [it for it in run.notices if it.startswith("This run has no token scores.")]
    assert "ran out of memory" in notice and notice[:30] in Path(run.page).read_text()
    assert attribution.sql("from candidates", home=home) and not attribution.sql(
        "from token_scores", home=home
    )


def test_a_run_is_stored_without_influences_if_there_is_no_room_for_them(case, home, monkeypatch):
    def no_room(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(reporting, "measure_influences", no_room)
    run = attribution.trace(case.report, home=home, explain=False, replay_tokens=0)
    assert "This run has no influences. The GPU ran out of memory." in run.notices
    assert run.candidates and not run.influences and attribution.sql("from token_scores", home=home)
