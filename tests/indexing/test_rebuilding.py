"""What a rebuild redoes, and what it tells of the change."""

import shutil

import faiss
import numpy as np
import pytest

import attribution
import tiny
from attribution import InputError
from attribution.demo import corpus as demo
from attribution.gradients.projection import Projector
from attribution.models.embedder import Embedder
from attribution.retrieval import index as passage_index
from attribution.store.home import Home
from attribution.store.segments import Segments, write_segment
from attribution.store.status import status
from attribution.store.watched import unwatch, watch


@pytest.fixture
def model_work(monkeypatch):
    """How many passages and documents really pass through the two models."""
    work = {"embed_passages": 0, "project": 0}

    def counting(method):
        def counted(self, items, *rest, **options):
            work[method.__name__] += len(items)
            return method(self, items, *rest, **options)

        return counted

    monkeypatch.setattr(Embedder, "embed_passages", counting(Embedder.embed_passages))
    monkeypatch.setattr(Projector, "project", counting(Projector.project))
    return work


@pytest.fixture
def small(case, tmp_path):
    """Indexes records as the only file of a folder, in a home of its own."""
    (tmp_path / "data").mkdir()

    def index(records, **options):
        tiny.write_jsonl(tmp_path / "data" / "c.jsonl", records)
        return attribution.index(tmp_path / "data", home=tmp_path / "small", **case.options | options)

    return index


def questions(numbers):
    return [tiny.chat(f"Question {number}?", "Yes.", id=str(number)) for number in numbers]


def test_a_hundredth_changed_costs_a_hundredth_and_ranks_as_a_fresh_build(case, home, tmp_path, model_work):
    attribution.index(home=home)
    assert model_work == {"embed_passages": 0, "project": 0}

    records = demo.records()
    for number in range(0, len(records), 100):
        records[number] = tiny.chat(f"Edit {number}?", "Oui.", id=records[number]["id"])
    corpus = tiny.write_jsonl(tmp_path / "next.jsonl", records)
    attribution.index(corpus, home=home, trained_where="true")
    incremental = dict(model_work)

    fresh = Home.at(tmp_path / "fresh").create().path
    shutil.copytree(home / "whitenings", fresh / "whitenings")
    attribution.index(corpus, home=fresh, sketch=True, sketch_width=2048, **case.options)
    for name, amount in incremental.items():
        assert 0 < amount / (model_work[name] - amount) < 0.02

    found, expected = (
        attribution.trace(case.report, home=place, replay_tokens=0).candidates for place in (home, fresh)
    )
    assert found[0].doc_id == expected[0].doc_id
    assert {c.doc_id: c.score for c in found} == pytest.approx(
        {c.doc_id: c.score for c in expected}, abs=0.02
    )


def test_each_setting_redoes_only_what_depends_on_it(small, tmp_path):
    def work(**options):
        build = small(questions(range(3)), **options)
        return build.embedded, build.sketched

    assert work() == (3, 3)
    assert work(shard_tokens=7, keep_builds=9, sketch=True) == (0, 0)
    assert work(chat_template=tiny.TEMPLATE.replace("<|im_start|>", "<|im_start|> ")) == (0, 3)
    assert work(sketch_width=128) == (0, 3)
    for change in [{"damping": 0.2}, {"side": 16}, {"skipped_depth": 0.6}, {"reference_documents": 100}]:
        assert work(sketching=change) == (0, 3)
    assert work(refit=True) == (0, 3)
    assert work(embedder=tiny.save_embedder(tmp_path / "other", seed=1)) == (3, 0)


def test_a_source_that_is_gone_or_emptied_leaves_the_last_build_serving(small, tmp_path):
    home, other = tmp_path / "small", tiny.write_jsonl(tmp_path / "data" / "other.jsonl", questions([9]))
    good = small(questions(range(3)))
    with pytest.raises(InputError, match=r"c\.jsonl held documents"):
        small([])
    moved = (tmp_path / "data").rename(tmp_path / "unmounted")
    with pytest.raises(InputError, match="no such file"):
        attribution.index(home=home)
    assert attribution.sql("select distinct build_id from documents", home=home) == [
        {"build_id": good.build_id}
    ]

    moved.rename(tmp_path / "data")
    other.unlink()
    assert small(questions(range(3)), allow_shrink=True).removed == 1


def test_status_tells_of_changed_files_and_an_outgrown_whitening(small, tmp_path):
    def advice():
        found = status(home=tmp_path / "small")
        return found.changed_inputs, found.refit_advised

    small(questions(range(4)))
    assert advice() == ([], False)
    tiny.write_jsonl(tmp_path / "data" / "c.jsonl", questions(range(5)))
    assert advice() == ([str(tmp_path / "data")], False)
    small(questions(range(5)))
    assert advice() == ([], False)
    assert any("--refit" in notice for notice in small(questions(range(12))).notices)
    assert advice() == ([], True)
    small(questions(range(12)), refit=True)
    assert advice() == ([], False)


def test_the_quantiser_is_kept_until_it_is_outgrown(tmp_path, monkeypatch):
    monkeypatch.setattr(passage_index, "EXACT_UP_TO", 10)
    vectors = np.random.default_rng(0).normal(size=(600, 8)).astype(np.float16)
    write_segment(tmp_path, list(map(str, range(600))), vectors)

    def centres(count, previous=None):
        path = tmp_path / f"{count}.faiss"
        passage_index.write_index(Segments.intact_in(tmp_path), np.arange(600) < count, path, previous)
        index = faiss.read_index(str(path))
        assert index.ntotal == count
        return index.quantizer.reconstruct_n().tolist()

    first = centres(100)
    assert centres(200, tmp_path / "100.faiss") == first
    assert len(centres(600, tmp_path / "200.faiss")) > 2 * len(first)


def test_watched_reports_are_traced_again_and_show_what_is_new(case, small, tmp_path):
    home = tmp_path / "small"
    small(questions(range(3)), trained_where="true")
    for name in ("french", "broken"):
        watch(tiny.write_jsonl(tmp_path / f"{name}.json", [case.report]), home=home)
    (home / "watched" / "broken.json").write_text("{")

    broken, first = small(questions(range(4))).watched
    assert "damaged" in broken.error
    assert (first.name, first.previous_run_id, first.new_doc_ids) == ("french", None, ["3"])

    unwatch("broken", home=home)
    [second] = small(questions(range(5))).watched
    assert (second.previous_run_id, second.new_doc_ids) == (first.run_id, ["4"])
    [third] = small(questions(range(5))).watched
    assert third.new_doc_ids == [] and status(home=home).watched == [third]


def test_a_watched_report_is_not_replaced_by_its_namesake(case, home, tmp_path):
    watch(tiny.write_jsonl(tmp_path / "report.json", [case.report]), home=home)
    with pytest.raises(InputError, match="already watched"):
        watch(tiny.write_jsonl(tmp_path / "report.yaml", [case.report]), home=home)
    with pytest.raises(InputError, match="cannot name"):
        watch(tmp_path / "report.yaml", name="../current", home=home)
