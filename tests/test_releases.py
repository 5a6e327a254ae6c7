"""What a past release stored opens in this one, and scripts written against it still run.

Each release's own code comes from the git history.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import attribution
import manual
import released_script
from attribution.pages.lookup import fresh_page

RELEASES = {
    "home 1, NLA 1": "8962497",
    "home 1, NLA 2": "b78a6f8",
    "home 1, NLA 3": "7646aee",
    "home 1, NLA 4": "00b4d17",
}
LATEST = "00b4d17"
STORE = """
import json, sys, attribution
given = json.loads(sys.argv[1])
options = {"embedder": given["embedder"], "home": "home"}
attribution.train_nla(given["corpus"], output="nla", minutes=0.05, model=given["base"], **options)
attribution.index(given["corpus"], model=given["model"], nla="nla", sketch=True, sketch_width=1024, **options)
run = attribution.trace(given["report"], home="home")
explanations = [e.model_dump() for e in attribution.explain(given["report"], home="home")]
print(json.dumps({"run": run.model_dump(), "explanations": explanations, "code": attribution.__file__}))
"""


def unpack(commit, folder, *paths):
    command = ["git", "archive", commit, *paths]
    archive = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True)
    if archive.returncode:
        pytest.skip(f"The history does not reach {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def run_in_release(commit, folder, case, *arguments):
    """What Python prints when run in `folder` with that commit's code. It gets the case as JSON."""
    unpack(commit, folder, "attribution", "kernels")
    given = json.dumps(vars(case) | {"planted": None}, default=str)
    settings = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(folder / "kernels")])}
    stored = subprocess.run(
        [sys.executable, *arguments, given], cwd=folder, env=settings, capture_output=True, text=True
    )
    assert not stored.returncode, stored.stderr
    printed = json.loads(stored.stdout)
    assert printed["code"].startswith(str(folder))
    return printed


@pytest.fixture(scope="module")
def released(case, tmp_path_factory):
    """The home that the script left under the release, and what it found there."""
    folder = tmp_path_factory.mktemp("released")
    return folder / "home", run_in_release(LATEST, folder, case, released_script.__file__)


def test_a_released_home_keeps_its_sketches_run_and_review(released, case, tmp_path):
    home, then = shutil.copytree(released[0], tmp_path / "home"), released[1]
    for table, rows in then["rows"].items():
        assert rows and released_script.rows_of(table, then["columns"][table], home) == rows
    assert then["run_id"] in fresh_page("latest", home).read_text()
    assert [(row.grader, row.reviews) for row in attribution.agreement(home=home)] == [("trace", 1)]
    assert (
        attribution.clean(then["run_id"], output=tmp_path / "cleaned", home=home).removed == then["removed"]
    )
    build = attribution.index(home=home)
    assert (build.embedded, build.sketched) == (0, 0)
    run = attribution.trace(case.report, home=home, top=1000, explain=False, replay_tokens=0)
    scores = {candidate.doc_id: candidate.gradient_score for candidate in run.candidates}
    assert {key: scores[key] for key in then["scores"]} == pytest.approx(then["scores"], abs=2e-3)


def test_a_script_written_against_a_release_still_runs(released, case, tmp_path):
    then, now = released[1], released_script.use(vars(case), tmp_path)
    lost = {
        table: set(names) - set(now["columns"].get(table, [])) for table, names in then["columns"].items()
    }
    assert {table: names for table, names in lost.items() if names} == {}


def test_the_released_manuals_examples_still_run(case, home, tmp_path, monkeypatch):
    docs = unpack(LATEST, tmp_path / "release", "docs") / "docs"
    for page in docs.glob("*.md"):
        assert manual.unknown_flags(page) == [], page.name
    monkeypatch.chdir(tmp_path)
    manual.lay_out_as_demo(case, home)
    manual.run_python_and_queries(docs)


@pytest.mark.parametrize("commit", RELEASES.values(), ids=RELEASES)
def test_its_home_run_and_nla_open_whole(case, tmp_path, commit):
    then, home = run_in_release(commit, tmp_path, case, "-c", STORE), tmp_path / "home"

    assert then["run"]["run_id"] in fresh_page("latest", home).read_text()
    themes = attribution.sql("select word, triggers from themes", home=home)
    assert [(row["word"], json.loads(row["triggers"] or "[]")) for row in themes] == [
        (theme["word"], theme.get("triggers", [])) for theme in then["run"]["themes"]
    ]
    assert attribution.sql("from reviews", home=home) == []
    build = attribution.index(home=home)
    assert (build.embedded, build.sketched) == (0, 0)
    scores = {
        c.doc_id: c.gradient_score
        for c in attribution.trace(case.report, home=home, top=1000, replay_tokens=0).candidates
    }
    assert all(
        scores[c["doc_id"]] == pytest.approx(c["gradient_score"], abs=2e-3) for c in then["run"]["candidates"]
    )
    pairs = list(zip(attribution.explain(case.report, home=home), then["explanations"], strict=True))
    same = [(now, old) for now, old in pairs if now.text == old["text"]]  # A near tie may fall the other way.
    assert len(same) > 0.9 * len(pairs)
    assert all(now.faithfulness == pytest.approx(old["faithfulness"], abs=1e-3) for now, old in same)
