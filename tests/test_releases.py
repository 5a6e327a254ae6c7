"""What a past release stored, made by that release's own code from the git history, opens in this one."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import attribution
from attribution.pages.lookup import fresh_page

RELEASES = {"home 1, NLA 1": "8962497", "home 1, NLA 2": "b78a6f8"}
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


@pytest.mark.parametrize("commit", RELEASES.values(), ids=RELEASES)
def test_its_home_run_and_nla_open_whole(case, tmp_path, commit):
    archive = subprocess.run(
        ["git", "archive", commit, "attribution", "kernels"],
        cwd=Path(__file__).parents[1],
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip(f"The history does not reach {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path, filter="data")
    given = json.dumps(vars(case) | {"planted": None}, default=str)
    settings = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(tmp_path / "kernels")])}
    stored = subprocess.run(
        [sys.executable, "-c", STORE, given], cwd=tmp_path, env=settings, capture_output=True, text=True
    )
    assert not stored.returncode, stored.stderr
    then, home = json.loads(stored.stdout), tmp_path / "home"
    assert then["code"].startswith(str(tmp_path))

    assert then["run"]["run_id"] in fresh_page("latest", home).read_text()
    themes = attribution.sql("select word, triggers from themes", home=home)
    assert [(row["word"], json.loads(row["triggers"] or "[]")) for row in themes] == [
        (theme["word"], theme.get("triggers", [])) for theme in then["run"]["themes"]
    ]
    assert attribution.sql("from reviews", home=home) == []
    build = attribution.index(home=home)
    assert (build.embedded, build.sketched) == (0, 0)
    scores = {
        c.doc_id: c.gradient_score for c in attribution.trace(case.report, home=home, top=1000).candidates
    }
    assert all(
        scores[c["doc_id"]] == pytest.approx(c["gradient_score"], abs=2e-3) for c in then["run"]["candidates"]
    )
    pairs = list(zip(attribution.explain(case.report, home=home), then["explanations"], strict=True))
    same = [(now, old) for now, old in pairs if now.text == old["text"]]  # A near tie may fall the other way.
    assert len(same) > 0.9 * len(pairs)
    assert all(now.faithfulness == pytest.approx(old["faithfulness"], abs=1e-3) for now, old in same)
