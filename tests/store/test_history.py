"""Pruning, rolling back, and the record of jobs."""

import os

import duckdb
import pytest

import attribution
import tiny
from attribution import InputError
from attribution.store.build import Build
from attribution.store.home import Home
from attribution.store.jobs import Job, recorded
from attribution.store.rollback import rollback
from attribution.store.status import status


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def index(case, home, tmp_path):
    """Builds a corpus of two documents that hold this word, and returns the build's id."""

    def build(word, **options):
        corpus = tiny.write_jsonl(tmp_path / "c.jsonl", [tiny.chat(f"{word} {n}?", word) for n in range(2)])
        settings = {"keep_builds": 2, "sketch_width": 64, "trained_where": "true"} | case.options | options
        return attribution.index(corpus, home=home, **settings).build_id

    return build


def kept(home):
    return [build.build_id for build in status(home=home).builds]


def test_old_builds_go_with_all_that_only_they_needed_and_runs_stay(case, home, index):
    first = index("apple")
    run = attribution.trace(case.report, home=home, replay_tokens=0)
    files = [path for kind in ("embeddings", "sketches", "whitenings") for path in home.glob(f"{kind}/*/*")]
    later = [index("pear", refit=True), index("plum")]
    assert kept(home) == later[::-1]
    assert files and not any(path.exists() for path in files)
    assert [path.name for path in (home / "builds" / first).iterdir()] == ["builds.parquet"]
    then = "select text from candidates join runs using (run_id) join builds using (build_id) order by rank"
    assert [row["text"] for row in attribution.sql(then, home=home)] == [c.text for c in run.candidates]
    assert attribution.trace(case.report, home=home, replay_tokens=0).build_id == later[-1]


def test_rebuilds_that_change_nothing_leave_the_older_build_to_roll_back_to(home, index):
    first, *repeats = [index(word) for word in ["apple", "pear", "pear", "pear"]]
    assert kept(home) == [repeats[2], repeats[1], first]


def test_an_open_build_is_not_pruned_until_it_is_let_go(home, index):
    first = index("apple")
    build = Build.current(Home.at(home))
    index("pear", refit=True), index("plum")
    build.verify()
    assert first in kept(home)
    del build
    index("plum")
    assert first not in kept(home) and Build.named(Home.at(home), first) is None


def test_sketches_that_traces_made_last_while_their_documents_do(case, home, index):
    index("apple"), index("pear")
    before = set(home.glob("sketches/*/*"))
    attribution.trace(case.report, home=home, replay_tokens=0)
    [cached] = set(home.glob("sketches/*/*")) - before
    os.utime(cached, (0, 0))
    index("pear"), index("plum")
    assert cached.exists()
    index("fig")
    assert not cached.exists()


def test_a_shell_never_opens_the_files_of_another_build(home, index):
    first, _ = index("apple"), index("pear")
    (home / "builds" / first / "documents.parquet").write_text("being pruned")
    with duckdb.connect(home / "attribution.duckdb") as shell:
        assert shell.sql("select count(*) from documents where text like '%pear%'").fetchall() == [(2,)]


def test_rollback_restores_a_build_and_its_settings(case, home, index):
    first, second = index("apple"), index("pear", model=case.base)
    assert rollback(home=home) == first
    run = attribution.trace(case.report, home=home, replay_tokens=0)
    assert run.build_id == first and "apple" in run.candidates[0].text
    assert Build.current(Home.at(home)).settings.model.model == str(case.model)
    with pytest.raises(InputError, match="no build older"):
        rollback(home=home)
    with pytest.raises(InputError, match=f"Name one of {second}"):
        rollback("../elsewhere", home=home)

    (home / "builds" / second / "passages.faiss").write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        rollback(second, home=home)
    assert Home.at(home).current_build_id() == first


def test_rollback_mends_a_damaged_manifest(home, index):
    first, second = index("apple"), index("pear")
    (home / "builds" / second / "manifest.json").write_text("{")
    with pytest.raises(InputError, match="attribution rollback"):
        attribution.index(home=home)
    assert rollback(home=home) == first


def test_every_job_gets_a_row_even_one_that_died(home):
    place = Home.at(home).create()
    with recorded(place, Job(kind="good")):
        assert [job.status for job in status(home=home).jobs] == ["running"]
    with pytest.raises(InputError), recorded(place, Job(kind="bad")):
        raise InputError("No examples.")
    dead = Job(kind="dead")
    (place.jobs / f"{dead.job_id}.json").write_text(dead.model_dump_json())  # A marker that nobody holds.
    jobs = {job.kind: job for job in status(home=home).jobs}
    assert [jobs[kind].status for kind in ("good", "bad", "dead")] == ["completed", "failed", "interrupted"]
    assert jobs["bad"].message == "No examples."
