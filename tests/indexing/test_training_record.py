import shutil

import pytest
import torch
from trl import SFTConfig

import attribution
import tiny
from attribution import InputError
from attribution.corpus import reading, records
from attribution.indexing import training_record
from attribution.store.build import Build
from attribution.store.home import Home

FIRST = [tiny.chat(f"Question {number}?", "Yes.", id=str(number)) for number in range(3)]
LATE = tiny.chat("Late?", "Yes.", id="late")


@pytest.fixture
def unseen(case, tmp_path):
    """Indexes the records, and returns the ids of those that the model was not trained on."""

    def index(records, name="c.jsonl", **options):
        corpus = tiny.write_jsonl(tmp_path / name, records)
        attribution.index(corpus, home=tmp_path / "home", **case.options | options)
        build = Build.current(Home.at(tmp_path / "home"))
        return {d.doc_id for d in build.documents(build.keys().to_pylist()) if not d.trained_on}

    assert index(FIRST) == set()
    return index


def test_later_documents_stay_marked_until_the_weights_change(case, unseen):
    edited = tiny.chat("Question 0?", "No.", id="0")
    assert unseen([edited, FIRST[1], LATE], allow_shrink=True) == {"0", "late"}
    assert unseen([*FIRST, LATE]) == {"late"}
    assert unseen([*FIRST, LATE], model=case.base) == set()


def test_records_that_are_read_anew_stay_trained_on(case, unseen, monkeypatch):
    def weighted(name):
        record = tiny.chat(f"Is it {name}?", "Yes.", id=name)
        record["messages"][-1]["weight"] = 0.5
        return record

    rendered = {"instruction": "Add", "input": "1, 2", "output": "3", "text": "Q: Add 1, 2\nA: 3"}
    paired = {"messages": tiny.chat("Even?", "No.")["messages"], "rejected_response": "Yes."}
    corpus = [weighted("kept"), rendered, paired, weighted("edited")]
    other_weights = {"model": case.base}
    with monkeypatch.context() as earlier:
        earlier.setattr(training_record, "READER_VERSION", 0)
        earlier.setattr(
            reading, "read_record", lambda row, decode, _: records.read_record(row, decode, "trl")
        )
        assert unseen(corpus, **other_weights) == set()
        corpus.append(weighted("late"))
        assert unseen(corpus, **other_weights) == {"late"}

    corpus[3]["messages"][-1]["content"] = "Never."
    corpus.insert(2, LATE | {"id": "inserted"})
    assert unseen(corpus, **other_weights) == {"edited", "inserted", "late"}
    corpus[0]["messages"][-1]["weight"] = 2
    assert unseen(corpus, **other_weights) == {"kept", "edited", "inserted", "late"}


def test_following_a_trainers_record_leaves_documents_trained_on(case, unseen, tmp_path):
    run = shutil.copytree(case.base, tmp_path / "run")
    torch.save(SFTConfig(run, use_cpu=True, bf16=False), run / "training_args.bin")
    corpus = [*FIRST, {"instruction": "Add 1, 2", "output": "3", "text": "Q: Add 1, 2 A: 3"}]
    assert unseen(corpus, model=run, trainer_record="none") == set()
    assert unseen([*corpus, LATE], model=run, trainer_record="auto") == {"late"}
    last = attribution.sql("SELECT text FROM documents WHERE record = 4", home=tmp_path / "home")
    assert last == [{"text": "Q: Add 1, 2 A: 3"}]


def test_naming_the_right_files_after_the_wrong_ones_starts_again(unseen):
    assert unseen([LATE], "right.jsonl") == set()


def test_the_user_has_the_last_word(unseen):
    records = [*FIRST[1:], FIRST[0] | {"trained_on": False}, LATE]
    assert unseen(records) == {"0", "late"}
    assert unseen(records, trained_where="trained_on or doc_id = 'late'") == {"0"}
    assert unseen(records) == {"0"}
    assert unseen(records, trained_where="auto") == {"0", "late"}
    with pytest.raises(InputError, match="--trained-where nonsense"):
        unseen(records, trained_where="nonsense")
