"""The flows that look for behaviours: a scan for one theme, and an audit for any."""

from typing import Any

from prefect import flow

from attribution.commands.audit import Audit, audit
from attribution.commands.scan import scan
from attribution.discovery.scans.results import Scan
from attribution_flows.artifacts import publish
from attribution_flows.task_runner import TaskRunner


@flow(name="scan", persist_result=False)
def scan_flow(sets: list[str], options: dict[str, Any], home: str | None = None) -> Scan:
    result = scan(sets, home=home, runner=TaskRunner(), **options)
    publish("scan", {"Finding": [result.finding, result.page], "Notices": result.notices})
    return result


@flow(name="audit", persist_result=False)
def audit_flow(prompts: str, options: dict[str, Any], home: str | None = None) -> Audit:
    result = audit(prompts, home=home, runner=TaskRunner(), **options)
    drafts = (f"{draft.rank:>2}  {draft.change}" for draft in result.drafts)
    publish("audit", {"Audit": [result.page], "Drafts": drafts, "Notices": result.notices})
    return result
