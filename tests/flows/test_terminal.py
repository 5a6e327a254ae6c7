"""What a command says on stderr as it works."""

import io
import re
import threading
import time

import yaml
from rich.console import Console

import references
import tiny
from attribution_flows.cli import terminal


def test_a_log_gets_lines_of_progress_while_nothing_advances(monkeypatch):
    log, threads = io.StringIO(), threading.active_count()
    monkeypatch.setattr(terminal, "err", Console(file=log, force_terminal=False))
    monkeypatch.setattr(terminal, "LOG_EVERY_SECONDS", 0.01)

    def wait_for(line):
        deadline = time.monotonic() + 30
        while not re.search(line, log.getvalue()):
            assert time.monotonic() < deadline, log.getvalue()
            time.sleep(0.01)

    with terminal.show_progress("Checking", None):
        wait_for(r"Checking: 0 min \d+ s so far")
    with terminal.show_progress("Sketching", 4) as advance:
        advance(1)
        wait_for(r"Sketching: 25%, \d+ min \d+ s left")
    assert threading.active_count() <= threads


def test_a_command_that_loads_several_checkpoints_names_its_device_once(command, tmp_path):
    base = tiny.save_model(tmp_path / "base")
    for step in (1, 2, 3):
        references.save_adapter(references.load(base), tmp_path / f"checkpoint-{step}", seed=step)
    (tmp_path / "report.yaml").write_text(yaml.safe_dump({"examples": [tiny.chat("Why?", "No.")]}))
    result = command("check", "report.yaml", "--model", "checkpoint-3", "--json", cwd=tmp_path)
    assert result.returncode == 0 and "checkpoint-2" in result.stdout, result.stderr
    assert len(re.findall(r"The model runs on .* in fp32\.", result.stderr)) == 1
