"""The examples in a manual, whether today's or a release's."""

import json
import re
import shlex
from pathlib import Path

from typer.main import get_command

import attribution
from attribution_flows.cli import app


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page, language):
    lines = [line for block in blocks(page, language) for line in re.split(r"\n(?! )", block)]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("attribution ")]


def unknown_flags(page):
    unknown = []
    for words in commands(page, "(?:sh|console)"):
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {
            name for parameter in command.params for name in [*parameter.opts, *parameter.secondary_opts]
        }
        unknown += [word for word in words if word.startswith("--") and word not in known]
    return unknown


def lay_out_as_demo(case, home):
    """In the current folder."""
    (home.rename("indexes") / "demo").mkdir()
    Path("indexes/demo/report.yaml").write_text(json.dumps(case.report))


def run_python_and_queries(docs):
    [example] = blocks(docs / "python.md", "python")
    exec(example, {})
    [queries] = blocks(docs / "tables.md", "sql")
    assert any([attribution.sql(query) for query in queries.split(";")[:-1]])  # noqa: C419
