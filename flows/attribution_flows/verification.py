"""The flow that retrains without the accused documents."""

from typing import Any

from prefect import flow

from attribution.commands.verify import verify
from attribution.cures.retraining.verification import Verification
from attribution_flows.artifacts import publish
from attribution_flows.task_runner import TaskRunner


@flow(name="verify", persist_result=False)
def verify_flow(run: str, options: dict[str, Any], home: str | None = None) -> Verification:
    result = verify(run, home=home, runner=TaskRunner(), **options)
    publish("verification", {result.verdict.capitalize(): [result.summary]})
    return result
