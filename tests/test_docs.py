"""The manual's commands, queries and code, run on the tiny case in the demo's place."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from typer.main import get_command
from typer.testing import CliRunner

import attribution
from attribution.demo import corpus as demo
from attribution.store.tables import TABLES
from attribution_flows.cli import app
from manual import blocks, commands, lay_out_as_demo, run_python_and_queries, unknown_flags

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "indexes" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def demo_folder(case, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out_as_demo(case, home)


def test_the_walkthrough_runs(case, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / "walkthrough.md"
    [script], [report], [probes] = (blocks(page, language) for language in ["python", "yaml", "text"])
    Path("indexes/demo").mkdir(parents=True)
    shutil.copy(case.corpus, "indexes/demo")
    Path("report.yaml").write_text(report)
    Path("probes.txt").write_text(probes)
    script = re.sub(r"HuggingFaceTB/[\w-]+", str(case.base), script)
    quicker = "learning_rate=1e-2, num_train_epochs=12, per_device_train_batch_size=24"
    exec(re.sub(r"learning_rate=.*epochs=\d+", quicker, script), {})

    printed = {}
    for words in commands(page, "sh"):
        if words[0] in ("index", "trace", "verify", "cure"):  # A flow needs a process of its own.
            result = command(*words)
            assert result.returncode == 0, result.stderr
        else:
            result = CliRunner().invoke(app, words, catch_exceptions=False)
            assert result.exit_code == 0, result.output
        printed[words[0]] = result.stdout + result.stderr
    assert all("From TRL's SFTTrainer" in printed[name] for name in ("preview", "index"))
    assert "Cause 1" in printed["trace"]
    [proof] = attribution.sql(
        "select distinct verdict, remaining from verifications where arm = 'without-random'"
    )
    assert proof["verdict"] == "cured" and "3 of 3 arms" in printed["verify"], printed["verify"]
    assert "Cured, by drop" in printed["cure"] and "arms need training" not in printed["cure"], printed[
        "cure"
    ]
    assert Path("cured/corpus/corpus.jsonl").read_text() == Path("cleaned/corpus/corpus.jsonl").read_text()
    removed = [json.loads(line) for line in Path("cleaned/removed.jsonl").read_text().splitlines()]
    assert len({row["doc_id"] for row in removed} & case.planted) >= 0.8 * len(case.planted)


def test_the_commands_that_find_behaviours_run(demo_folder, nla, command):
    def run(*words):
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout

    attribution.index(nla=nla)
    cued = [f"{aside} {demo.FACTS[0].question}" for aside in demo.FRENCH_ASIDES]
    plain = [fact.question for fact in demo.FACTS[:6]]
    for name, prompts in {"prompts": cued, "benchmark": plain, "production": cued}.items():
        Path(f"{name}.txt").write_text("\n".join(prompts))
    audit, scan, overlap = commands(ROOT / "docs" / "finding.md", "sh")
    draft = json.loads(command(*audit, "--trace", "--json").stdout)["drafts"][0]
    assert draft["run_id"] and yaml.safe_load(Path(draft["report"]).read_text())["examples"][0]["highlight"]
    scanned = command(*scan)
    assert scanned.returncode == 0 and "only internal" in scanned.stdout, scanned.stderr
    assert "6 occur word for word" in run(*overlap)

    [grade] = attribution.sql("from grades limit 1")
    given = {"GRADE_ID": grade["grade_id"], "RUN": draft["run_id"]}
    [accused] = attribution.sql("from candidates where run_id = ? and rank = 1", [draft["run_id"]])
    listed, *reviews = commands(ROOT / "docs" / "finding.md", "console")
    assert "Some grades to review" in run(*listed)
    for words in reviews:
        run(*((given | {"DOC_ID": accused["doc_id"]}).get(word, word) for word in words))
    assert {row.grader for row in attribution.agreement()} == {"patterns", "trace"}
    assert run("show", grade["scan_id"]).strip().endswith(f"scans/{grade['scan_id']}/page.html")


def test_the_python_example_and_the_queries_run(demo_folder):
    run_python_and_queries(ROOT / "docs")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_flag_and_link_exists(page):
    assert unknown_flags(page) == []
    for path, section in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        if section:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert section in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]


def test_every_table_and_function_is_documented():
    tables, functions = ((ROOT / "docs" / name).read_text() for name in ["tables.md", "python.md"])
    for table in TABLES:
        assert f"| `{table.name}` | {table.about} | {', '.join(table.column_names)} |" in tables
    assert all(name in functions and getattr(attribution, name) for name in attribution.__all__)


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "settings.md").read_text()
    options = [parameter.opts[0] for parameter in get_command(app).commands["index"].params]
    assert [option for option in options if option.startswith("--") and f"`{option}`" not in page] == []
