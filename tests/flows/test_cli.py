"""Whole processes, each with its own real Prefect server."""

import json
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

import tiny
from attribution.demo import corpus as demo
from attribution_flows.cli import app

HOSTILE = "[bold red]x[/] :smile: \x1b]0;title\x07 \u202e"


def test_index_trace_and_sql(case, command, tmp_path):
    corpus = tiny.write_jsonl(
        tmp_path / "c.jsonl", [*demo.records(), tiny.chat(HOSTILE, HOSTILE, id="hostile")]
    )
    (tmp_path / "report.yaml").write_text(yaml.safe_dump(case.report))
    built = command(
        "index", corpus, "--model", case.model, "--embedder", case.embedder, "--sketch", cwd=tmp_path
    )
    assert built.returncode == 0, built.stderr

    traced = command("trace", "report.yaml", "--top", 5, "--json", cwd=tmp_path)
    assert "Traceback" not in built.stderr + traced.stderr and "Warning" not in built.stderr + traced.stderr
    run = json.loads(traced.stdout)
    assert len(run["candidates"]) == 5 and run["candidates"][0]["doc_id"] in case.planted
    assert {"rank", "doc_id", "score", "gradient_score", "found_by"} <= run["candidates"][0].keys()

    elsewhere = {"ATTRIBUTION_HOME": str(tmp_path / "indexes")}
    rows = json.loads(
        command(
            "sql", "select run_id, created_at, 'nan'::double as x from runs", "--json", env=elsewhere
        ).stdout
    )
    assert [(row["run_id"], row["x"]) for row in rows] == [(run["run_id"], None)]
    shown = command("sql", "select text from documents where doc_id = 'hostile'", env=elsewhere).stdout
    assert r"[bold red]x[/] :smile: \x1b]0;title\x07 \u202e" in shown


def test_several_reports_are_traced_in_one_call(case, command, home, tmp_path):
    for title in "ab":
        (tmp_path / f"{title}.yaml").write_text(yaml.safe_dump(case.report | {"title": title}))
    traced = command(
        "trace", "a.yaml", "b.yaml", "--replay-tokens", 0, "--json", "--home", home, cwd=tmp_path
    )
    assert [run["title"] for run in json.loads(traced.stdout)] == ["a", "b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trace", "missing.yaml"], "missing.yaml"),
        (["trace", "malformed.yaml"], "malformed.yaml"),
        (["trace"], "--prompt"),
        (["audit", "empty.jsonl"], "empty.jsonl"),
        (["scan", "malformed.yaml", "--for", "missing.yaml"], "missing.yaml"),
        (["sql", "select nothing from documents"], "nothing"),
        (["index", "empty.jsonl"], "empty.jsonl"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(command, home, tmp_path, arguments, message):
    (tmp_path / "malformed.yaml").write_text("examples: [")
    (tmp_path / "empty.jsonl").touch()
    result = command(*arguments, "--json", "--home", home, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert (
        result.stderr.count("Error: ") >= 1 and message in result.stderr and "Traceback" not in result.stderr
    )


def test_sql_alone_lists_the_tables(command):
    assert "candidates" in [row["table"] for row in json.loads(command("sql", "--json").stdout)]


def test_quick_commands_load_no_heavy_library():
    script = "import sys, attribution_flows.cli, attribution.commands.sql; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"torch", "prefect", "transformers", "faiss"} & set(loaded)


def test_an_nla_is_trained_and_used(case, command, home, tmp_path):
    embedder = ["--embedder", str(case.embedder)]
    trained = command("nla", "train", "--output", tmp_path / "nla", "--minutes", 0.05, "--home", home)
    assert trained.returncode == 0, trained.stderr
    options = ["--nla", str(tmp_path / "nla"), "--home", str(home)]
    page = tmp_path / "tokens.html"
    explained = CliRunner().invoke(
        app, ["nla", "explain", "--prompt", "Hello", "--page", str(page), *options]
    )
    assert "faithfulness" in explained.stdout and "After training, at" in page.read_text()
    assert "shuffled" in CliRunner().invoke(app, ["nla", "evaluate", *options, *embedder]).stdout
