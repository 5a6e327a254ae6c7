"""What the commands print, without starting a process or a server."""

import csv
import errno
import io
import logging
from types import SimpleNamespace
from unittest.mock import Mock

import duckdb
import pytest
import torch
from typer.testing import CliRunner

from attribution import InputError
from attribution.corpus.report import load_report
from attribution.cures.id_lists import read_ids
from attribution.store.home import Home
from attribution_flows import artifacts, cli, jobs
from attribution_flows.cli import app, terminal
from stored_runs import numbered, store_run, write_lines

LONG_ID, TEXT = "a-long-id-" * 12, 'Two,\n"lines"\tand \x1b[2J' + " words" * 200
QUERY = f"select '{LONG_ID}' as id, '{TEXT}' as text, 0.123456789::double as x, ['a'] as list, null as none"


def printed(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def empty_home(tmp_path_factory):
    return Home(tmp_path_factory.mktemp("home")).create().path


def test_piped_sql_has_one_line_for_each_row(empty_home):
    escaped = r'Two,\n"lines"\tand \x1b[2J' + " words" * 200
    _, row = printed("sql", QUERY, "--home", empty_home).splitlines()
    assert row.split("\t") == [LONG_ID, escaped, "0.123456789", '["a"]', ""]


def test_csv_is_exact_and_has_its_header_without_rows(empty_home):
    [row] = csv.DictReader(io.StringIO(printed("sql", QUERY, "--csv", "--home", empty_home)))
    assert (row["id"], row["text"], float(row["x"])) == (LONG_ID, TEXT, 0.123456789)
    assert printed("sql", "select doc_id from documents", "--csv", "--home", empty_home) == "doc_id\n"


def test_csv_holds_no_formula_and_keeps_its_rows(empty_home, tmp_path):
    texts = ["=1+1", " @SUM(A1)", "-5", "'+a", "one\rtwo", "a;=1", "it's"]
    values = ", ".join("'" + text.replace("'", "''") + "'" for text in texts)
    query = f'select unnest([{values}]) as doc_id, -1.5 as "=x"'
    written = printed("sql", query, "--csv", "--home", empty_home)
    header, *rows = csv.reader(io.StringIO(written, newline=""))
    assert header == ["doc_id", "'=x"] and '"a;=1"' in written
    assert rows == [[cell, "-1.5"] for cell in ["'=1+1", "' @SUM(A1)", "'-5", "''+a", *texts[4:]]]
    (tmp_path / "ids.csv").write_text(written, newline="")
    assert [listed.doc_id for listed in read_ids(tmp_path / "ids.csv")] == texts


@pytest.mark.parametrize("size", [20, 50, 200])
def test_a_table_never_breaks_an_id(size, capsys, monkeypatch):
    monkeypatch.setattr(terminal.out, "_width", 80)
    terminal.print_table(["the id", "text", "more"], [["x" * size, "some words " * 20, "others too " * 20]])
    assert "x" * size in capsys.readouterr().out


def test_clean_takes_its_flags_and_counts_each_file(tmp_path):
    run = store_run(tmp_path / "home", [write_lines(tmp_path / "a.jsonl", numbered(9))], [[1]])
    flags = ["--top", 3, "--where", "rank > 4", "--output", tmp_path / "out", "--home", run.home.path]
    assert "a.jsonl: removed 3 of 9" in printed("clean", *flags)


def test_an_artifact_is_wrapped_and_its_finding_logged(monkeypatch, caplog, tmp_path):
    left = []
    monkeypatch.setattr(artifacts, "create_markdown_artifact", lambda text, key: left.append(text))
    monkeypatch.setattr(artifacts, "get_run_logger", lambda: logging.getLogger("flow"))
    finding, corpus = "The likely cause is this. " * 12, write_lines(tmp_path / "a.jsonl", numbered(9))
    stored, cause = (
        store_run(tmp_path / "home", [corpus], [[1]]),
        SimpleNamespace(cause=1, summary="22 documents."),
    )
    run = SimpleNamespace(finding=finding, causes=[cause], candidates=[], notices=[], title="Title")
    vars(run).update(
        run_id=stored.run_id, build_id="b", page="page.html", drawn_examples=stored.report.examples
    )
    with caplog.at_level(logging.INFO):
        artifacts.publish_run(run, stored.home)
    prose = [line for line in left[0].splitlines() if str(tmp_path) not in line]
    assert finding in caplog.text and max(map(len, prose)) <= artifacts.LINE_CHARACTERS
    assert left[0].count("22 documents") == 1 and "reply: Du bois." in left[0]
    pasted = left[0].replace("\\\n", "")
    assert f"attribution clean {stored.run_id} --home {stored.home.path}" in pasted


def test_a_served_flows_refusal_names_the_forms_fields(monkeypatch):
    monkeypatch.setattr(jobs, "flow_run", SimpleNamespace(parameters={"report": None, "prompt": None}))
    with pytest.raises(InputError, match="the field `prompt`") as refusal, jobs._in_the_forms_terms():
        load_report(None, None, None)
    assert "--" not in str(refusal.value)


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (torch.OutOfMemoryError(), "The GPU ran out of memory"),
        (OSError(errno.ENOSPC, ""), "disk is full"),
        (duckdb.IOException("Could not write file: No space left on device"), "disk is full"),
    ],
)
def test_running_out_of_room_anywhere_gets_one_message(error, said, monkeypatch, capsys):
    monkeypatch.setattr(cli, "app", Mock(side_effect=error))
    with pytest.raises(SystemExit, match="1"):
        cli._run()
    assert said in capsys.readouterr().err


def test_another_runtime_error_is_not_blamed_on_memory(monkeypatch):
    monkeypatch.setattr(cli, "app", Mock(side_effect=RuntimeError))
    with pytest.raises(RuntimeError):
        cli._run()
