import csv
from pathlib import Path

import datasets
import pyarrow.parquet as pq
import pytest

from attribution.core.errors import InputError
from attribution.corpus.reading import ReadOptions, absolute_source, read_corpus
from attribution.cures.writing.file_copies import write_changed

SAMPLES = Path(__file__).parents[3] / "shared" / "data" / "formats"


def texts(documents):
    return [document.text for document in documents]


def test_folders_globs_and_files_mix_and_no_file_is_read_twice(save, read, tmp_path, caplog):
    first = save("data/a.jsonl", [{"text": "a"}, {"text": "a"}])
    save("data/more/b.parquet", [{"text": "b"}])
    for name in ("README.md", ".hidden.txt", "prepare.py"):
        save(f"data/{name}", "not training data")
    save("c[1].csv", [{"text": "c"}])
    documents = read(str(tmp_path / "data"), first, str(tmp_path / "*.csv"), str(tmp_path / "c[1].csv"))
    assert [(it.source, it.record, it.text) for it in documents] == [
        ("a.jsonl", 1, "a"),
        ("a.jsonl", 2, "a"),
        ("b.parquet", 1, "b"),
        ("c[1].csv", 1, "c"),
    ]
    assert "prepare.py" in caplog.text


def test_a_missing_source_is_found_before_any_reading(save, tmp_path):
    with pytest.raises(InputError, match=r"no such file.*Did you mean 'train.jsonl'"):
        read_corpus([save("train.jsonl", "broken"), str(tmp_path / "trian.jsonl")])


def test_a_folder_of_splits(save, read, tmp_path, caplog):
    save("train-00000.jsonl", [{"text": "seen"}])
    save("test-00000.jsonl", [{"text": "unseen"}])
    assert texts(read(str(tmp_path))) == ["seen"] and "test-00000.jsonl is taken as held out" in caplog.text
    assert texts(read(str(tmp_path), str(tmp_path / "test-00000.jsonl"))) == ["seen", "unseen"]
    assert texts(read(str(tmp_path), split="train")) == ["seen"]
    with pytest.raises(InputError, match="split 'dev'"):
        read(str(tmp_path), split="dev")


def test_save_to_disk_folders(save, read, tmp_path):
    splits = {"train": ["a", "b"], "test": ["c"]}
    saved = datasets.DatasetDict(
        {name: datasets.Dataset.from_dict({"text": it}) for name, it in splits.items()}
    )
    saved.save_to_disk(tmp_path / "prepared")
    save("prepared/train/cache-123.arrow", [{"text": "left by map"}])
    documents = read(str(tmp_path / "prepared"))
    assert [(it.source, it.text) for it in documents] == [("prepared", "a"), ("prepared", "b")]
    assert texts(read(str(tmp_path / "prepared"), split="test")) == ["c"]
    with pytest.raises(InputError, match="--split: train, test"):
        read(str(tmp_path / "prepared"), split="dev")


@pytest.fixture
def hub(save, monkeypatch, tmp_path):
    """A hub with one data set, which the real library streams from local files."""
    files = {
        "train": save("hub/train.parquet", [{"text": "a"}, {"text": "b"}]),
        "test": save("hub/test.parquet", [{"text": "c"}]),
    }

    def load_dataset(name, subset, revision, streaming):
        if (name, revision) != ("lab/data", "v1"):
            raise datasets.exceptions.DatasetNotFoundError(f"Dataset '{name}' doesn't exist")
        cache = str(tmp_path / "cache")
        streamed = datasets.IterableDataset.from_parquet
        return {split: streamed(path, cache_dir=cache) for split, path in files.items()}

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)


@pytest.mark.usefixtures("hub")
def test_hub_data_sets(read, tmp_path):
    assert [(it.file, it.text) for it in read("lab/data", revision="v1")] == [
        ("lab/data", "a"),
        ("lab/data", "b"),
    ]
    assert texts(read("lab/data", revision="v1", split="test")) == ["c"]
    with pytest.raises(InputError, match="lab/other: there is no such file or folder, and it did not load"):
        read("lab/other")
    assert write_changed("lab/data", {1: None}, tmp_path / "kept.parquet", ReadOptions(revision="v1")) == 1
    assert pq.read_table(tmp_path / "kept.parquet").to_pylist() == [{"text": "b"}]


def test_absolute_source(save, read, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(save("run[1]/data/a.txt", "a")).parents[1])
    assert absolute_source("lab/corpus") == "lab/corpus"
    assert absolute_source("other/a.jsonl") == str(Path.cwd() / "other/a.jsonl")
    sources = [absolute_source(source) for source in ("data/a.txt", "data/*.txt", "data", ".")]
    monkeypatch.chdir(tmp_path)
    assert [texts(read(source)) for source in sources] == [["a"]] * 4


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the third-party sample files are not beside this checkout")
def test_files_from_other_projects(read):
    with (SAMPLES / "EXPECTED.tsv").open() as table:
        expected = {row["file"]: int(row["records"]) for row in csv.DictReader(table, delimiter="\t")}
    assert {name: len(read(str(SAMPLES / name))) for name in expected} == expected
