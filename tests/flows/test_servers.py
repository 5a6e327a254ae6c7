"""The private server that each command runs its flow on."""

import os
import re
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import MagicMock

import httpx
import pytest

from attribution.store.home import Home
from attribution_flows import servers
from hub_server import HubServer

SCRIPT = """
import os, sys
from attribution.store.home import Home
from attribution_flows.servers import command_server

with command_server(Home.at(sys.argv[1])):
    from prefect import flow, task

    assert flow(lambda: task(lambda: 7, name="count")(), name="seven")() == 7
    print(os.environ["PREFECT_API_URL"], os.environ["PREFECT_HOME"])
    sys.stdin.read()
"""


def test_commands_that_start_together_are_silent_and_leave_only_their_runs(background, tmp_path):
    home = Home(tmp_path / "home").create()
    commands = ended, other, killed = [background("-c", SCRIPT, home.path, cache=tmp_path) for _ in range(3)]
    places = [c.until(lambda c=c: re.match(r"(http\S+) (\S+)\n", c.output)).groups() for c in commands]
    assert ended.listening() == {"127.0.0.1"}
    assert httpx.post(f"{places[0][0]}/flow_runs/filter", trust_env=False, timeout=300).status_code == 401

    ended.process.stdin.close()
    other.process.stdin.close()
    killed.process.kill()
    assert [it.finish() for it in commands] == [0, 0, -9]
    assert len(ended.output.splitlines()) == 1 and not ended.audited("calls-out")
    assert not any(Path(folder).exists() for _, folder in places)
    runs = (
        "SELECT flow.name, run.state_name, task.state_name FROM flow "
        "JOIN flow_run run ON flow_id = flow.id JOIN task_run task ON flow_run_id = run.id"
    )
    with closing(sqlite3.connect(home.server / "prefect.db")) as kept:
        assert kept.execute(runs).fetchall() == 2 * [("seven", "Completed", "Completed")]


def test_a_server_that_is_not_there_is_named(command, home):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/api"
        result = command("serve", "--home", home, env={"PREFECT_API_URL": url})
    assert result.returncode == 2 and url in result.stderr and "Traceback" not in result.stderr


def test_a_profile_alone_joins_no_server(tmp_path, monkeypatch):
    profiles = tmp_path / "profiles.toml"
    given = {"PREFECT_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
    named = {"PREFECT_PROFILE": "team", "PREFECT_PROFILES_PATH": str(profiles)}
    monkeypatch.setitem(sys.modules, "prefect.client.orchestration", MagicMock())
    with HubServer() as answering:
        profiles.write_text(f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{answering.url}/api"')
        for settings in (given, given | named):
            monkeypatch.setattr(os, "environ", dict(settings))
            assert not servers.join_server() and os.environ == given
        os.environ["PREFECT_API_URL"] = f"{answering.url}/api"
        assert servers.join_server()


def test_a_full_temporary_folder_is_named_before_a_server_dies_in_it(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(servers, "SERVER_BYTES", 2**70)
    with (
        pytest.raises(OSError, match=f"No space.*{tempfile.gettempdir()}"),
        servers.command_server(Home.at()),
    ):
        pass
