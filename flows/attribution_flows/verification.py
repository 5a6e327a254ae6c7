"""The flows that retrain with a remedy."""

from typing import Any

from prefect import flow

from attribution.commands.cure import Cure, cure
from attribution.commands.verify import verify
from attribution.cures.retraining.verification import Verification
from attribution_flows.artifacts import publish
from attribution_flows.task_runner import TaskRunner


@flow(name="verify", persist_result=False)
def verify_flow(run: str, options: dict[str, Any], home: str | None = None) -> Verification:
    result = verify(run, home=home, runner=TaskRunner(), **options)
    publish("verification", {result.verdict.capitalize(): [result.summary]})
    return result


@flow(name="cure", persist_result=False)
def cure_flow(run: str, options: dict[str, Any], home: str | None = None) -> Cure:
    result = cure(run, home=home, runner=TaskRunner(), **options)
    publish("cure", {result.verdict.capitalize(): [result.summary]})
    return result
