"""The flow that trains an NLA."""

from pathlib import Path
from typing import Any

from prefect import flow

from attribution.commands.train_nla import train_nla
from attribution_flows.artifacts import publish_nla
from attribution_flows.task_runner import TaskRunner


@flow(name="train-nla", persist_result=False)
def train_nla_flow(
    corpora: list[str], output: str, options: dict[str, Any], home: str | Path | None = None
) -> Path:
    folder = train_nla(corpora, output=output, home=home, runner=TaskRunner(), **options)
    publish_nla(folder)
    return folder
