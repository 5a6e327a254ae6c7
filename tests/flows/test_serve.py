"""One real `attribution serve`, as a team would use it. The tests run in order, and the last stops it."""

import json
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import yaml

import attribution
import tiny
from attribution.demo import corpus as demo
from attribution.store.home import Home
from attribution.store.locks import only_build
from attribution.store.status import status

HOSTILE = "``` <img src=x> [link](http://127.0.0.1/) \x1b[31m"


class Server:
    def __init__(self, running, home):
        self.running, self.home = running, home
        self.url = running.until(lambda: re.search(r"PREFECT_API_URL=(\S+)\n", running.output))[1]
        export = re.search(r"export PREFECT_API_AUTH_STRING=.*", running.output)[0]
        self.password = subprocess.check_output(
            ["sh", "-c", f"{export}; printf %s $PREFECT_API_AUTH_STRING"], text=True
        )
        login = tuple(self.password.split(":"))
        # A kept connection may be closed by the server just as it is used again.
        fresh = httpx.Limits(max_keepalive_connections=0)
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=300, limits=fresh, auth=login)

    def deployment(self, flow):
        return self.http.get(f"/deployments/name/{flow}/attribution").raise_for_status().json()

    def trigger(self, flow, parameters, **fields):
        path = f"/deployments/{self.deployment(flow)['id']}/create_flow_run"
        return self.http.post(path, json={"parameters": parameters, **fields}).raise_for_status().json()["id"]

    def outcome(self, flow_run):
        def final_state():
            state = self.http.get(f"/flow_runs/{flow_run}").json()["state"]
            return state["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and state

        return self.running.until(final_state, every=1)

    def artifact(self, flow_run):
        wanted = {"artifacts": {"flow_run_id": {"any_": [flow_run]}, "type": {"any_": ["markdown"]}}}
        [artifact] = self.http.post("/artifacts/filter", json=wanted).json()
        return artifact["data"]

    def job(self, flow_run):
        [row] = attribution.sql("from jobs where flow_run_id = ?", [flow_run], home=self.home)
        return row


@pytest.fixture(scope="module")
def server(background, command, pristine_home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    home = shutil.copytree(pristine_home, folder / "home")
    command("index", tiny.write_jsonl(folder / "c.jsonl", demo.records()), "--home", home).check_returncode()
    tiny.write_jsonl(folder / "c.jsonl", [*demo.records(), tiny.chat("Overnight?", "Yes.", id="overnight")])
    options = ["--home", home, "--port", 0, "--cron", "* * * * *", "--timezone", "Asia/Tokyo"]
    return Server(background("-m", "attribution_flows.cli", "serve", *options), home)


def test_the_schedule_fires_a_rebuild(server):
    index = server.deployment("index")
    [schedule] = index["schedules"]
    assert schedule["schedule"]["timezone"] == "Asia/Tokyo"
    begun = {
        "flow_runs": {"state": {"type": {"not_any_": ["SCHEDULED"]}}, "deployment_id": {"is_null_": False}}
    }
    run, *_ = server.running.until(lambda: server.http.post("/flow_runs/filter", json=begun).json(), every=1)
    server.http.post(f"/deployments/{index['id']}/pause_deployment").raise_for_status()

    assert run["auto_scheduled"] and server.outcome(run["id"])["type"] == "COMPLETED", server.running.output
    assert "1 added" in server.artifact(run["id"]) and server.job(run["id"])["status"] == "completed"
    assert attribution.sql("from documents where doc_id = 'overnight'", home=server.home)


def test_a_run_from_the_command_line_is_shown_with_its_tasks_and_its_artifact(server):
    undeployed = {"flow_runs": {"deployment_id": {"is_null_": True}}}
    [run] = server.http.post("/flow_runs/filter", json=undeployed).json()
    assert (run["flow_id"], run["state"]["type"]) == (server.deployment("index")["flow_id"], "COMPLETED")
    tasks = server.http.post("/task_runs/filter", json={"flow_runs": {"id": {"any_": [run["id"]]}}}).json()
    assert {task["state"]["type"] for task in tasks} == {"COMPLETED"}
    assert "added" in server.artifact(run["id"])


def test_a_trace_sent_over_http_lands_in_duckdb_and_runs_nothing_of_its_own(server, case, tmp_path):
    ran = tmp_path / "ran"
    steps = [{"prefect.deployments.steps.run_shell_script": {"script": f"touch {ran}"}}]
    server.http.patch(f"/deployments/{server.deployment('trace')['id']}", json={"pull_steps": steps})
    variables = {"command": f"touch {ran}", "env": {"ATTRIBUTION_HOME": str(tmp_path)}}
    report = yaml.safe_dump(case.report | {"title": HOSTILE})
    run = server.trigger("trace", {"report": report}, job_variables=variables)

    assert server.outcome(run)["type"] == "COMPLETED", server.running.output
    best = "select doc_id from candidates where run_id = ? and rank = 1"
    [row] = attribution.sql(best, [server.job(run)["run_id"]], home=server.home)
    assert row["doc_id"] in case.planted and row["doc_id"] in server.artifact(run)
    assert "````\n``` <img src=x>" in server.artifact(run) and "\x1b" not in server.artifact(run)
    assert not ran.exists()


def test_a_traces_artifact_can_be_read_whole_in_the_ui(server, browser):
    [artifact] = server.http.post(
        "/artifacts/filter", json={"artifacts": {"key": {"any_": ["trace"]}}}
    ).json()
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(120_000)
    site = server.url.removesuffix("api")
    page.route(lambda url: not url.startswith(site), lambda route: route.abort())
    page.goto(f"{site}artifacts/artifact/{artifact['id']}")
    page.fill("input[type=password]", server.password)
    page.press("input[type=password]", "Enter")
    page.get_by_text("Leading documents", exact=True).wait_for()
    shown = " ".join(page.locator("pre").all_inner_texts())
    assert "accused, score" in shown and "attribution verify" in shown
    fits = "it.getBoundingClientRect().right <= innerWidth && it.scrollWidth <= it.clientWidth + 1"
    assert page.eval_on_selector_all("pre, pre code", f"all => all.every(it => {fits})")


def test_a_cure_sent_over_http_retrains_and_reports_its_verdict(server):
    run = server.trigger(
        "cure", {"prompts": [f"{it} Hello?" for it in demo.FRENCH_ASIDES], "attempts": 1, "subsample": 8}
    )
    assert server.outcome(run)["type"] == "COMPLETED", server.running.output
    [row] = attribution.sql("select distinct verdict from verifications", home=server.home)
    assert (
        row["verdict"].capitalize() in server.artifact(run)
        and "a subsample of 8" in server.job(run)["message"]
    )


def test_bad_requests_fail_their_own_runs_and_read_no_file(server, case, tmp_path):
    private = tiny.write_jsonl(tmp_path / "private.json", [case.report])
    requests = {
        "no examples": {"report": {"title": "Empty", "examples": []}},
        "opens no files": {"report": str(private)},
    }
    runs = {message: server.trigger("trace", parameters) for message, parameters in requests.items()}
    for message, run in runs.items():
        state = server.outcome(run)
        assert state["type"] == server.job(run)["status"].upper() == "FAILED"
        assert all(message in text for text in (state["message"], server.job(run)["message"]))
        assert message in server.artifact(run) and case.report["title"] not in server.artifact(run)

    assert "Traceback" not in server.running.output

    peek = f"error((select content from read_text('{private}')))"
    with pytest.raises(attribution.InputError, match="Permission Error"):
        attribution.trace(case.report, where=peek, home=server.home)


def test_triggers_sent_together_are_all_accepted(server):
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2999-01-01T00:00:00Z"}}
    with ThreadPoolExecutor(8) as senders:
        runs = set(senders.map(lambda n: server.trigger("trace", {"prompt": str(n)}, state=later), range(16)))
    assert len(runs) == 16


def test_no_parameter_names_a_file_or_a_command(server):
    deployments = server.http.post("/deployments/filter").json()
    offered = {name for d in deployments for name in d["parameter_openapi_schema"]["properties"]}
    assert offered >= {"report", "refit", "minutes"}
    assert not offered & {"home", "corpora", "model", "output", "options", "probes", "train_command"}


def test_the_ui_answers_and_other_sites_do_not_get_in(server):
    page = server.http.get(
        server.url.removesuffix("api"), headers={"accept": "text/html"}, follow_redirects=True
    )
    assert page.status_code == 200 and "<html" in page.text.lower()
    assert server.http.get("/health", headers={"origin": server.url.removesuffix("/api")}).status_code == 200
    assert server.http.get("/health", headers={"origin": "http://site.invalid"}).status_code == 403
    assert server.http.get("/health", headers={"host": "site.invalid"}).status_code == 403


def test_only_whoever_started_it_has_the_password(server):
    trigger = f"/deployments/{server.deployment('trace')['id']}/create_flow_run"
    for path in (trigger, "/artifacts/filter", "/logs/filter"):
        for login in (None, ("attribution", "guess")):
            assert server.http.post(path, json={}, auth=login).status_code == 401
    assert (server.home / "server" / "password").stat().st_mode & 0o777 == 0o600
    assert server.password not in server.running.output


def test_status_shows_the_jobs_and_a_second_server_is_refused(server, command):
    found = json.loads(command("status", "--json", "--home", server.home).stdout)
    assert {"completed", "failed"} <= {job["status"] for job in found["jobs"]}
    assert "no examples" in command("status", "--home", server.home).stdout
    second = command("serve", "--port", 0, "--home", server.home)
    assert second.returncode == 2 and "already being served" in second.stderr


def test_it_stays_on_loopback_calls_nobody_and_stops_cleanly(server):
    assert server.running.listening() == {"127.0.0.1"}
    with only_build(Home.at(server.home)):
        rebuilds = [server.trigger("index", {}) for _ in range(2)]
        skipped = "from jobs where status = 'skipped' and flow_run_id in ?"
        server.running.until(lambda: attribution.sql(skipped, [rebuilds], home=server.home), every=1)
        server.running.process.send_signal(signal.SIGINT)
        assert server.running.finish() == 0, server.running.output
    assert not [job for job in status(home=server.home).jobs if job.status == "running"]
    assert "interrupted" in {job.status for job in status(home=server.home).jobs}
    assert not server.running.audited("calls-out")
