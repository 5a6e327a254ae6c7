"""Where `clean` may write, what it does when the corpus has changed, and what it copies besides."""

import json

import pytest

import attribution
from attribution import InputError
from attribution.store import database
from attribution.store.tables import of_runs
from stored_runs import exchange, numbered, store_run, write_lines


@pytest.fixture
def data(tmp_path):
    (tmp_path / "work" / "data").mkdir(parents=True)
    write_lines(tmp_path / "work" / "data" / "train.jsonl", numbered(8))
    return tmp_path / "work" / "data"


def names(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("source", "refused", "allowed"),
    [
        ("work/**/*.jsonl", "work/out", "out"),
        ("work/**/train.*", "work/deep/out", "out"),
        ("work/*/*.jsonl", "work/out", "work/deep/out"),
        ("work/d*", "work/done", "work/out"),
        ("work/**/*.jsonl", "link/out", "out"),
        ("work/data", "link/data/out", "work/out"),
    ],
)
def test_output_that_the_corpus_would_read_is_refused(data, tmp_path, source, refused, allowed):
    (tmp_path / "link").symlink_to(tmp_path / "work")
    home = store_run(tmp_path / "home", [tmp_path / source], [[1]]).home.path
    with pytest.raises(InputError, match="lies in the corpus"):
        attribution.clean(output=tmp_path / refused, home=home)
    assert names(tmp_path / "work") == {"data/train.jsonl"}
    assert attribution.clean(output=tmp_path / allowed, home=home).kept == 7


def test_a_changed_corpus_is_named_and_nothing_is_written(case, data, tmp_path):
    home, train, records = tmp_path / "home", data / "train.jsonl", numbered(8)
    build = attribution.index(data, home=home, sketch_width=64, **case.options)
    store_run(home, [data], [[1, 2]], build_id=build.build_id)

    def clean(records, output="out"):
        write_lines(train, records)
        return attribution.clean(output=tmp_path / output, home=home)

    reworded = [exchange("Question?", "Answer!", id="d1"), *records[1:]]
    with pytest.raises(InputError, match=r"Of the 2 .* 1 have been edited.*train\.jsonl, such as d1"):
        clean(reworded)
    with pytest.raises(InputError, match=r"5 of \S+train\.jsonl, such as d4.*--allow-shrink"):
        clean(records[:3])
    assert not (tmp_path / "out").exists()

    harmless = [exchange("New?", "Yes."), *records[:7], exchange("Question 8?", "Eight.", id="d8")]
    assert clean(harmless, "harmless").kept == 7
    write_lines(train, records[1:3])
    attribution.index(home=home, allow_shrink=True)
    assert (cleaned := clean(records[1:3], "shrunk")).removed == cleaned.kept == 1
    write_lines(train, records[2:3])
    attribution.index(home=home, allow_shrink=True)
    with pytest.raises(InputError, match="2 have been edited or deleted"):
        clean(records[2:3])
    write_lines(train, reworded)
    attribution.index(home=home)
    with pytest.raises(InputError, match="such as d1"):  # A rebuild does not make an edit a removal.
        clean(reworded)


@pytest.mark.parametrize("source", ["", "train.jsonl", "tr*.jsonl"])
def test_a_llama_factory_folder_comes_out_whole(data, tmp_path, source):
    (data / "held").mkdir()
    (data / "held" / "eval.dat").write_text("held out")
    (data / ".git").write_text("history")
    files = {"ours": str(data / "train.jsonl"), "eval": "held/eval.dat", "far": "../far.json"}
    listed = {name: {"file_name": file} for name, file in files.items()} | {"hub": {"hf_hub_url": "a/b"}}
    (data / "dataset_info.json").write_text(json.dumps(listed))
    home = store_run(tmp_path / "home", [data / source], [[1]]).home.path

    cleaned, copy = attribution.clean(output=tmp_path / "out", home=home), tmp_path / "out" / "corpus"
    assert names(copy) == {"train.jsonl", "held/eval.dat", "dataset_info.json"}
    assert set(cleaned.companions) == {copy / "held/eval.dat", copy / "dataset_info.json"}
    moved = {"ours": {"file_name": "train.jsonl"}, "far": {"file_name": str(data.parent / "far.json")}}
    assert json.loads((copy / "dataset_info.json").read_text()) == listed | moved
    assert "d1" not in (copy / "train.jsonl").read_text()


def test_saved_splits_stay_together_without_their_caches(tmp_path):
    from datasets import Dataset, DatasetDict, load_from_disk

    splits = {"train": Dataset.from_list(numbered(3)), "test": Dataset.from_list(numbered(5)[3:])}
    DatasetDict(splits).save_to_disk(tmp_path / "saved")
    load_from_disk(tmp_path / "saved").map(lambda row: {"seen": True})
    home = store_run(tmp_path / "home", [tmp_path / "saved"], [[1]]).home.path
    attribution.clean(output=tmp_path / "out", home=home)
    copy = load_from_disk(tmp_path / "out" / "corpus")
    assert {name: list(split["id"]) for name, split in copy.items()} == {
        "train": ["d2", "d3"],
        "test": ["d4", "d5"],
    }
    assert list(tmp_path.glob("saved/*/cache-*")) and not list(tmp_path.glob("out/**/cache-*"))


@pytest.mark.parametrize(("verdict", "is_dropped"), [("learned in this stage", True), ("inherited", False)])
def test_upcoming_documents_are_dropped_only_if_data_is_to_blame(data, tmp_path, verdict, is_dropped):
    run = store_run(tmp_path / "home", [data], [])
    for table, change in [
        (of_runs.CHECKS, {"verdict": verdict}),
        (of_runs.CANDIDATES, {"stance": "upcoming"}),
    ]:
        first, *rest = run.rows(table)
        database.write_table(table, [first | change, *rest], run.folder)
    if is_dropped:
        assert attribution.clean(output=tmp_path / "out", home=run.home.path).removed == 1
        with pytest.raises(InputError, match="accuses no document"):  # No retraining could test them.
            attribution.cure(output=tmp_path / "cured", home=run.home.path)
    else:
        with pytest.raises(InputError, match="accuses no document"):
            attribution.clean(output=tmp_path / "out", home=run.home.path)
