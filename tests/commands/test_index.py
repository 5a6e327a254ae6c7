import json

import pytest

import attribution
import tiny
from attribution import InputError
from attribution.demo import corpus as demo
from attribution.indexing.options import amend


def test_an_unchanged_corpus_costs_no_model_work(home):
    build = attribution.index(home=home)
    assert (build.added, build.changed, build.removed, build.embedded, build.sketched) == (0, 0, 0, 0, 0)


def test_only_new_and_changed_documents_are_worked_on(home, tmp_path):
    gone, edited, *kept = demo.records()
    records = [tiny.chat("Edited?", "Yes.", id=edited["id"]), *kept, tiny.chat("New?", "Yes.", id="new")]
    build = attribution.index(
        tiny.write_jsonl(tmp_path / "next.jsonl", records), home=home, allow_shrink=True
    )
    assert (build.added, build.changed, build.removed, build.embedded, build.sketched) == (1, 1, 1, 2, 2)
    ids = {row["doc_id"] for row in attribution.sql("select doc_id from documents", home=home)}
    assert "new" in ids and gone["id"] not in ids


def test_another_checkpoint_keeps_the_embeddings_and_redoes_the_sketches(case, home):
    build = attribution.index(home=home, model=case.base)
    assert (build.embedded, build.sketched) == (0, build.documents)


def test_ids_are_unique_and_repeats_are_all_kept(case, tmp_path):
    records = [tiny.chat("a", "b", id=7, day="2024-01-02")] * 2 + [
        tiny.chat("c", "d", id="7#2"),
        tiny.chat("e", "f"),
    ]
    attribution.index(tiny.write_jsonl(tmp_path / "c.jsonl", records), home=tmp_path / "home", **case.options)
    rows = attribution.sql("from documents order by record", home=tmp_path / "home")
    assert len({row["doc_id"] for row in rows}) == 4
    assert (rows[0]["doc_id"], rows[2]["doc_id"], rows[3]["doc_id"]) == (
        "7",
        "7#2",
        rows[3]["content_hash"][:16],
    )
    assert [row["copies"] for row in rows] == [2, 2, 1, 1]
    assert (rows[0]["source"], json.loads(rows[0]["metadata"])) == ("c.jsonl", {"day": "2024-01-02"})


def test_bad_records_stop_the_build_or_are_listed(case, tmp_path):
    corpus = tiny.write_jsonl(
        tmp_path / "c.jsonl", [tiny.chat("a", "b"), {"messages": 3}, tiny.chat("c", "d")]
    )
    with pytest.raises(InputError, match="line 2"):
        attribution.index(corpus, home=tmp_path / "home", **case.options)
    assert attribution.index(corpus, home=tmp_path / "home", skip_invalid=True, **case.options).skipped == 1
    assert attribution.sql("select line from skipped", home=tmp_path / "home") == [{"line": 2}]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("missing.jsonl", {}, "missing.jsonl"),
        ("empty.jsonl", {}, "empty.jsonl"),
        (None, {"model": "./no-such-model"}, "no model folder"),
        (None, {"max_length": 1}, "--max-length"),
        (None, {"max_length": 2}, "No document has a token to train on"),
    ],
)
def test_bad_input_leaves_the_home_as_it_was(home, tmp_path, snapshot, name, options, message):
    (tmp_path / "empty.jsonl").touch()
    attribution.sql("select 1", home=home)
    before = snapshot(home)
    with pytest.raises(InputError, match=message):
        attribution.index([tmp_path / name] if name else [], home=home, **options)
    assert snapshot(home) == before


@pytest.mark.parametrize(
    "pattern", ["sketches/*/*", "embeddings/*/*", "builds/2*/*.faiss", "whitenings/*/w*"]
)
def test_an_altered_file_is_never_used_and_is_rebuilt(case, home, pattern):
    expected = attribution.trace(case.report, home=home, replay_tokens=0).candidates
    path = next(home.glob(pattern))
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.unlink()
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        attribution.trace(case.report, home=home, replay_tokens=0)
    attribution.index(home=home)
    found = attribution.trace(case.report, home=home, replay_tokens=0).candidates
    assert [c.score for c in found] == pytest.approx([c.score for c in expected], abs=0.01)


def test_settings_are_kept_only_while_they_can_still_apply():
    first = {
        "model": "a/tuned",
        "base": "a/base",
        "max_length": 64,
        "columns": {"prompt": "q"},
        "sketch": True,
    }
    recorded = amend(None, ["a/data"], first)
    assert amend(recorded, [], {"sketch": None}) == recorded
    assert amend(recorded, [], {"max_length": 0}).loss.max_length is None

    next_model = amend(recorded, [], {"model": "a/later"})
    assert (next_model.model.base, next_model.loss, next_model.reading) == (
        None,
        recorded.loss,
        recorded.reading,
    )
    assert amend(recorded, ["b/data"], {}).reading.columns == {}
    assert amend(recorded, ["b/data"], {"model": "b/tuned"}) == amend(None, ["b/data"], {"model": "b/tuned"})


def test_narrow_sketches_get_a_notice(case, tmp_path):
    corpus = tiny.write_jsonl(tmp_path / "c.jsonl", demo.records()[:4])
    build = attribution.index(corpus, home=tmp_path / "home", sketch_width=64, **case.options)
    assert "--sketch-width" in " ".join(build.notices)
