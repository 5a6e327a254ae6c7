"""Deploying the served flows, and running each that falls due in a process of its own."""

import signal
from collections.abc import Callable

from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import EntrypointType
from prefect.runner import Runner

from attribution.core.errors import InputError
from attribution_flows import served

POLL_SECONDS = 2


def rebuild_schedule(cron: str, timezone: str) -> CronSchedule:
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValueError as error:
        raise InputError(
            f"--cron {cron!r} in --timezone {timezone!r} is no schedule. "
            'Give five fields, such as "0 2 * * *", and a zone such as Europe/Paris.'
        ) from error


async def serve_flows(name: str, schedule: CronSchedule | None, jobs: int, ready: Callable[[], None]) -> None:
    """Until SIGINT or SIGTERM, which cancel the jobs that are running."""
    runner = Runner(name=name, limit=jobs, query_seconds=POLL_SECONDS, prefetch_seconds=0)
    for flow in served.FLOWS:
        # Given the flow itself, the runner ignores any command, code or environment that the server holds.
        await runner.aadd_flow(
            flow,
            name=name,
            schedules=[schedule] if schedule and flow is served.index else [],
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
    ready()
    # The runner stops cleanly on SIGTERM, which it handles itself.
    signal.signal(signal.SIGINT, runner.handle_sigterm)
    await runner.start(webserver=False)
