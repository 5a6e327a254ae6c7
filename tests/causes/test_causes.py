import json

import numpy as np
import pytest
from scipy import stats

import attribution
import synthetic
import tiny
from attribution import InputError
from attribution.causes.chance import best_by_chance
from attribution.causes.grouping import cluster
from attribution.demo import corpus as demo
from attribution.ranking.settings import RankingSettings


def accused(run):
    return {doc_id for cause in run.causes for doc_id in cause.doc_ids}


def test_the_cause_is_found_whole_and_described(case, home):
    run = attribution.trace(case.report, home=home)
    assert len(accused(run) & case.planted) >= 0.9 * len(case.planted)
    assert len(accused(run) & case.planted) >= 0.9 * len(accused(run))
    assert (
        "French replies to English messages" in run.finding and demo.PLANTED_SOURCE in run.causes[0].summary
    )
    assert (run.causes[0].metadata[0].field, run.causes[0].metadata[0].value) == (
        "source",
        demo.PLANTED_SOURCE,
    )
    assert run.influences[0].source == demo.PLANTED_SOURCE and run.influences[0].low > 0


def test_a_sources_influence_is_the_mean_of_its_documents(case, home):
    run = attribution.trace(case.report, home=home, top=1000)
    scores = [candidate.gradient_score for candidate in run.candidates if candidate.source == "words"]
    [words] = [influence for influence in run.influences if influence.source == "words"]
    interval = stats.ttest_1samp(scores, 0).confidence_interval()
    assert (words.sampled, words.low, words.high) == pytest.approx((len(scores), *interval))


def test_token_scores_add_up_to_gradient_scores(case, home):
    attribution.trace(case.report, home=home)
    query = """select sum(t.score) as total, any_value(gradient_score) as whole
        from token_scores t join candidates using (run_id, doc_id) group by doc_id"""
    rows = attribution.sql(query, home=home)
    assert len(rows) >= 12 and [row["total"] for row in rows] == pytest.approx(
        [row["whole"] for row in rows], abs=1e-4
    )


def test_a_cause_larger_than_the_shortlist_is_found_whole(case, tmp_path):
    many = [
        tiny.chat(f"{aside} {fact.question}", fact.french_answer, source="many")
        for aside in demo.FRENCH_ASIDES
        for fact in demo.FACTS
    ]
    innocent = [record for record in demo.records() if record["id"] not in case.planted]
    attribution.index(
        tiny.write_jsonl(tmp_path / "c.jsonl", many + innocent), home=tmp_path / "home", **case.options
    )
    run = attribution.trace(case.report, home=tmp_path / "home", shortlist=48, top=1000)
    assert sum(c.source == "many" and c.stance == "accused" for c in run.candidates) > 2 * 48


def test_nothing_is_accused_of_an_ordinary_answer_or_when_the_guilty_are_absent(case, home):
    ordinary = {"examples": [tiny.chat(fact.question, fact.answer) for fact in demo.FACTS[:3]]}
    assert not attribution.trace(ordinary, home=home).causes
    run = attribution.trace(case.report, home=home, where="source in ('words', 'sums', 'quiz')")
    assert (run.answer, run.causes) == ("cannot tell", []) and "Only those that match --where" in run.finding


def test_a_document_that_came_after_training_is_listed_and_never_accused(case, home, tmp_path):
    late = case.report["examples"][0] | {"id": "late"}
    attribution.index([case.corpus, tiny.write_jsonl(tmp_path / "late.jsonl", [late])], home=home)
    run = attribution.trace(case.report, home=home)
    assert [candidate.doc_id for candidate in run.upcoming] == ["late"]
    assert accused(run) and "late" not in accused(run)


def test_the_chance_level_lies_above_the_best_scores_of_truly_unrelated_queries():
    sketches = np.random.default_rng(0).normal(size=(1200, 256)).astype(np.float32) / 16
    best = np.sort(sketches[:200] @ sketches[200:].T, axis=1)[:, -5:].mean()
    assert 1.5 * best < best_by_chance(sketches[:200], 1000) < 2.2 * best


def test_unlike_groups_are_separate_causes_and_one_loose_group_is_one():
    def groups(kinds, tightness):
        vectors = synthetic.clusters(kinds, np.random.default_rng(0), tightness)
        return cluster(vectors @ vectors.T, RankingSettings())

    assert groups([1, 2, 3] * 12, 1.0) == [list(range(first, 36, 3)) for first in range(3)]
    assert groups([1] * 60, 0.3) == [list(range(60))]


def test_clean_keeps_every_other_line_as_it_was(case, home, tmp_path):
    removed = accused(attribution.trace(case.report, home=home))
    result = attribution.clean(home=home, output=tmp_path / "out")
    lines = case.corpus.read_bytes().splitlines(keepends=True)
    assert result.files[0].read_bytes() == b"".join(
        line for line in lines if json.loads(line)["id"] not in removed
    )
    assert {json.loads(line)["doc_id"] for line in result.removed_list.read_text().splitlines()} == removed

    assert attribution.clean(home=home, output=tmp_path / "other", sources=["sums"]).removed == 48
    for options, message in [
        ({}, "already exists"),
        ({"causes": [9]}, "no cause 9"),
        ({"run": "x"}, "no run x"),
    ]:
        with pytest.raises(InputError, match=message):
            attribution.clean(home=home, output=tmp_path / "out", **options)
    with pytest.raises(InputError, match="source 'summs'"):
        attribution.clean(home=home, output=tmp_path / "typo", sources=["summs"])
    assert not (tmp_path / "typo").exists()


def test_a_saved_data_set_is_cleaned_into_one(case, tmp_path):
    from datasets import Dataset, load_from_disk

    Dataset.from_list(demo.records()).save_to_disk(tmp_path / "saved")
    attribution.index(tmp_path / "saved", home=tmp_path / "home", **case.options)
    removed = accused(attribution.trace(case.report, home=tmp_path / "home"))
    attribution.clean(home=tmp_path / "home", output=tmp_path / "out")
    assert load_from_disk(tmp_path / "out" / "corpus").to_list() == [
        r for r in demo.records() if r["id"] not in removed
    ]
