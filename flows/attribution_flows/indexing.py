"""The flow that builds a home's index, or brings it up to date."""

from typing import Any

from prefect import flow

from attribution.commands.index import BuildSummary, index
from attribution_flows.artifacts import publish_build
from attribution_flows.ray_runner import BuildRunner


@flow(name="index", persist_result=False)
def index_flow(
    corpora: list[str],
    options: dict[str, Any],
    home: str | None = None,
    refit: bool = False,
    allow_shrink: bool = False,
) -> BuildSummary:
    runner = BuildRunner()
    build = index(
        corpora,
        home=home,
        refit=refit,
        allow_shrink=allow_shrink,
        runner=runner,
        cache=runner.cache,
        **options,
    )
    publish_build(build)
    return build
