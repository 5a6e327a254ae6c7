"""The flow that traces a behaviour report."""

from typing import Any

from prefect import flow

from attribution.causes.results import Run
from attribution.commands.trace import trace
from attribution.store.home import Home
from attribution_flows.artifacts import publish_run
from attribution_flows.task_runner import TaskRunner


@flow(name="trace", persist_result=False)
def trace_flow(report: dict[str, Any] | None, options: dict[str, Any], home: str | None = None) -> Run:
    runner = TaskRunner()
    run = trace(report, home=home, runner=runner, cache=runner.cache, **options)
    publish_run(run, Home.at(home))
    return run
