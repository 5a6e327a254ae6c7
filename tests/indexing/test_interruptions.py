"""Whatever happens to a build, the last one answers, and the next resumes and ends the same."""

import random
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pytest

import attribution
import interruptions
import tiny
from attribution.core.runner import Runner
from attribution.demo import corpus as demo
from attribution.indexing import reference
from attribution.store.build import Build
from attribution.store.home import Home
from attribution.store.segments import Segments
from interruptions import Meeting, exit_code, forks, start

OLD, NEW = 10, 8


@dataclass(frozen=True)
class Rebuild:
    """A home whose corpus has gained documents, and its answers before and after it is rebuilt."""

    home: Path
    report: dict
    before: dict
    after: dict


def scores(report, home):
    return {
        c.doc_id: c.gradient_score for c in attribution.trace(report, home=home, replay_tokens=0).candidates
    }


def stored(home):
    """What any trace is answered from, at far less cost: each document's sketch and embedding, in brief."""
    build = Build.current(Home.at(home))
    build.verify()
    brief = {}
    for key in build.keys().to_pylist():
        for kind in ("sketches", "embeddings"):
            segments = getattr(build, kind)
            vectors, scales = segments.take(segments.rows_of([key])[:1])
            brief |= {(key, kind, column): vectors[0, column] * scales[0] for column in range(16)}
    return brief


def alike(expected):
    return pytest.approx(expected, abs=0.005)


def sketched(home):
    return len(Segments.intact_in(Build.current(Home.at(home)).sketch_folder).keys)


@pytest.fixture(scope="module")
def rebuild(case, tmp_path_factory):
    folder, report = tmp_path_factory.mktemp("rebuild"), {"examples": case.report["examples"][:1]}
    records = list({str(record["messages"]): record for record in demo.records()}.values())[: OLD + NEW]
    corpus = tiny.write_jsonl(folder / "c.jsonl", records[:OLD])
    options = {"sketch_width": 256, "shard_tokens": 60, "keep_builds": 2, "trained_where": "true"}
    for _ in range(2):  # So that the next build has one to prune.
        attribution.index(corpus, home=folder / "home", sketch=True, **options, **case.options)
    tiny.write_jsonl(corpus, records)
    finished = shutil.copytree(folder / "home", folder / "finished")
    before = scores(report, finished)
    attribution.index(home=finished)
    return Rebuild(folder / "home", report, before, scores(report, finished))


@pytest.fixture
def home(rebuild, tmp_path):
    return shutil.copytree(rebuild.home, tmp_path / "home")


def test_sigkill_at_twenty_random_moments(rebuild, home, tmp_path):
    events = forks.RawValue("i")
    assert exit_code(start(interruptions.index_until, home, sys.maxsize, 0, events)) == 0
    before, after = stored(rebuild.home), stored(home)
    chance, stretch, left_to_do = random.Random(0), (events.value - 2) / 20, set()
    for trial in range(20):
        home = shutil.copytree(rebuild.home, tmp_path / str(trial))
        moment, delay = 1 + int((trial + chance.random()) * stretch), chance.uniform(0, 0.01)
        killed = start(interruptions.index_until, home, moment, delay, forks.RawValue("i"))
        assert exit_code(killed) == -signal.SIGKILL

        assert stored(home) in (alike(before), alike(after))
        if trial % 6 == 1:
            assert scores(rebuild.report, home) in (alike(rebuild.before), alike(rebuild.after))
        missing = OLD + NEW - sketched(home)
        assert attribution.index(home=home).sketched == missing
        assert stored(home) == alike(after)
        left_to_do.add(missing)
    assert scores(rebuild.report, home) == alike(rebuild.after)
    assert {0, NEW} < left_to_do  # Some died before the shards, some among them and some after.


def test_a_full_disk(rebuild, home, tmp_path):
    own_mounts = ["unshare", "--user", "--map-root-user", "--mount"]
    probe = [*own_mounts, "mount", "-t", "tmpfs", "tmpfs", tmp_path]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("This system lets no process mount a small disk of its own.")
    (tmp_path / "disk").mkdir()
    script = [sys.executable, interruptions.__file__, home, tmp_path / "disk"]
    result = subprocess.run([*own_mounts, *script], capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("full") >= 3
    [last] = attribution.sql("from builds order by created_at desc limit 1", home=home)
    assert last["embedded"] + last["sketched"] < 2 * NEW
    assert scores(rebuild.report, home) == alike(rebuild.after)


def test_two_builds_started_together_do_the_work_once(rebuild, home):
    cue = forks.Barrier(2)
    builds = [start(interruptions.index_on_cue, home, cue) for _ in range(2)]
    assert [exit_code(build) for build in builds] == [0, 0]
    rows = attribution.sql("select added, embedded, sketched from builds order by created_at", home=home)
    assert [list(row.values()) for row in rows[2:]] == [[NEW, NEW, NEW], [0, 0, 0]]
    assert scores(rebuild.report, home) == alike(rebuild.after)


def test_four_traces_and_a_shell_during_a_rebuild(rebuild, home):
    attribution.sql("select 1", home=home)
    under_way = forks.Barrier(5)
    jobs = [start(attribution.trace, rebuild.report, home=home, runner=Meeting(under_way)) for _ in range(4)]
    jobs.append(start(attribution.index, home=home, runner=Meeting(under_way)))
    counts = set()
    with duckdb.connect(home / "attribution.duckdb") as shell:
        while True:
            finished = not jobs[-1].is_alive()
            counts.add(shell.sql("select count(text) from documents").fetchall()[0][0])
            if finished:
                break
            jobs[-1].join(0.05)
    assert [exit_code(job) for job in jobs] == [0] * 5
    assert counts == {OLD, OLD + NEW}
    runs = attribution.sql(
        "select map(list(doc_id), list(gradient_score)) as scores from candidates group by run_id", home=home
    )
    assert [run["scores"] for run in runs] == [alike(rebuild.before)] * 4


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[::-1]])
def test_a_damaged_shard_of_an_unfinished_build_is_done_again(rebuild, home, damage):
    class Interrupted(Runner):
        def shards(self, description, shards, models):
            super().shards(description, shards, models)
            if description == "Sketching":
                raise KeyboardInterrupt

    old = set(home.glob("sketches/*/*"))
    with pytest.raises(KeyboardInterrupt):
        attribution.index(home=home, runner=Interrupted())
    shard = min(set(home.glob("sketches/*/*")) - old)
    shard.write_bytes(damage(shard.read_bytes()))
    assert 0 < attribution.index(home=home).sketched < NEW
    assert scores(rebuild.report, home) == alike(rebuild.after)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_an_interrupted_whitening_carries_on_and_ends_the_same(case, tmp_path, monkeypatch, is_damaged):
    options = {"sketching": {"reference_documents": 24}, "shard_tokens": 200, **case.options}
    attribution.index(case.corpus, home=tmp_path / "whole", **options)
    shards, project = [], reference.project_documents

    def stopped_once(projector, contents, advance):
        shards.append(set(contents))
        if len(shards) == 3:
            raise KeyboardInterrupt
        return project(projector, contents, advance)

    monkeypatch.setattr(reference, "project_documents", stopped_once)
    with pytest.raises(KeyboardInterrupt):
        attribution.index(case.corpus, home=tmp_path / "home", **options)
    for path in tmp_path.glob("home/scratch/whitening-*/*") if is_damaged else []:
        path.write_bytes(path.read_bytes()[:-1])
    attribution.index(case.corpus, home=tmp_path / "home", **options)
    assert sum(map(len, shards[3:])) == (24 if is_damaged else 24 - len(shards[0] | shards[1]))
    whole, resumed = (Build.current(Home.at(tmp_path / name)).manifest for name in ("whole", "home"))
    assert resumed.whitening_checksum == whole.whitening_checksum
    assert not list(tmp_path.glob("home/scratch/whitening-*"))
