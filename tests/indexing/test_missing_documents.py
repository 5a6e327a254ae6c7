"""A rebuild that has lost documents which the model was trained on."""

import pytest

import attribution
import tiny
from attribution import InputError
from attribution.store.build import Build
from attribution.store.home import Home

NAMED = [tiny.chat(f"Question {number}?", "Yes.", id=f"q{number}") for number in range(8)]
BARE = [tiny.chat(f"Sum {number}?", "No.") for number in range(3)]


@pytest.fixture
def rebuild(case, tmp_path):
    """Indexes a folder of these files, and returns how many documents the build says are missing."""
    (data := tmp_path / "data").mkdir()

    def index(files, **options):
        for path in data.iterdir():
            path.unlink()
        for name, records in files.items():
            tiny.write_jsonl(data / f"{name}.jsonl", records)
        attribution.index(data, home=tmp_path / "home", sketch_width=64, **case.options | options)
        return Build.current(Home.at(tmp_path / "home")).missing_documents

    assert index({"train": NAMED, "more": BARE}) == 0
    return index


def test_the_build_stays_in_use_until_the_loss_is_allowed(rebuild, tmp_path):
    home = Home.at(tmp_path / "home")
    whole, blank = home.current_build_id(), [tiny.chat("?", "None", id=record["id"]) for record in NAMED]
    for files, named in [
        ({"train": NAMED}, r"3 of \S+more.jsonl"),
        ({"train": NAMED[:-1], "more": BARE}, r"1 of \S+train.jsonl, such as q7"),
        ({"train": [*NAMED[:-1], tiny.chat("New?", "Yes.", id="new")], "more": BARE}, "such as q7"),
        ({"train": [*NAMED[:-1], {"messages": 3}], "more": BARE}, "such as q7"),
        ({"train": blank, "more": BARE}, r"8 of \S+train.jsonl"),
    ]:
        with pytest.raises(InputError, match=f"{named}.*{whole} stays in use.*--allow-shrink"):
            rebuild(files, skip_invalid=True)
    assert home.current_build_id() == whole

    assert rebuild({"train": NAMED}, allow_shrink=True) == 3
    assert rebuild({"train": NAMED}) == 3  # The next night needs no flag,
    with pytest.raises(InputError, match="1 in all"):  # and is guarded again.
        rebuild({"train": NAMED[1:]})
    assert rebuild({"train": NAMED[1:]}, always_allow_shrink=True) == 4
    assert rebuild({"train": NAMED[2:]}) == 5
    assert rebuild({"train": NAMED[2:]}, trained_where="source != 'more.jsonl'") == 2
    assert rebuild({"train": NAMED}) == 0


def test_edits_moves_and_corrections_are_no_loss(rebuild, case):
    edited = {
        "train": [tiny.chat("Question 0?", "No.", id="q0"), *NAMED[1:]],
        "more": [*BARE[:2], tiny.chat("Sum 2?", "Yes.")],
    }
    assert rebuild(edited | {"late": [tiny.chat("Late?", "Yes.")]}) == 2
    assert rebuild(edited, trained_where="true") == 0
    assert rebuild({"train": edited["train"][::-1], "moved": edited["more"]}) == 0
    assert rebuild(edited, split="train") == 0
    assert rebuild({"train": NAMED[:2]}, model=case.base) == 0


def test_a_corpus_that_takes_in_its_home_is_refused(rebuild, tmp_path):
    with pytest.raises(InputError, match="the home's own files"):
        attribution.index([tmp_path / "data", tmp_path / "**/*.parquet"], home=tmp_path / "home")
