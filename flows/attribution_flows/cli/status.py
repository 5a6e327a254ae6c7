"""`attribution status`, `rollback` and `watch`"""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from rich.filesize import decimal
from typer import Argument

from attribution.core.errors import InputError
from attribution_flows.cli import flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.terminal import heading, plain, print_json, print_table, say, show_progress
from attribution_flows.summaries import describe_watch

if TYPE_CHECKING:
    from attribution.store.status import Status


def status(home: flags.HomeDir = None, as_json: flags.AsJson = False) -> None:
    """Show the builds, whether they are stale, the last jobs and the disk in use."""
    from attribution.store.status import status as survey

    found = survey(home=home)
    if as_json:
        print_json(found.model_dump())
        return
    _print_freshness(found)
    if found.builds:
        heading("Builds")
        counts = ["documents", "added", "changed", "removed", "skipped"]
        rows = [
            ["*" * b.current, b.build_id, _ago(b.created_at), *(f"{getattr(b, name):,}" for name in counts)]
            for b in found.builds
        ]
        print_table(["", "build", "made", *counts], rows)
    if found.watched:
        heading("Watched reports")
        for result in found.watched:
            say(describe_watch(result))
    if found.jobs:
        heading("Jobs")
        rows = [[job.kind, job.status, _ago(job.started_at), job.message] for job in found.jobs]
        print_table(["job", "status", "started", "message"], rows)
    heading(f"Disk: {decimal(sum(found.disk_bytes.values()))}")
    say(", ".join(f"{name} {decimal(size)}" for name, size in found.disk_bytes.items() if size))


def rollback(
    build: Annotated[str | None, Argument(help="A build that `status` lists; else the one before.")] = None,
    home: flags.HomeDir = None,
) -> None:
    """Go back to an earlier build, and to the settings that it was made with."""
    from attribution.store.rollback import rollback as switch

    say(f"Build {switch(build, home=home, progress=show_progress)} is now current, until the next rebuild.")


def watch(
    report: flags.ReportFile = None,
    name: Annotated[str | None, flag("What to call it. Defaults to the file's name.")] = None,
    sample: flags.Sample = None,
    remove: Annotated[str | None, flag("Stop watching this report.", metavar="NAME")] = None,
    home: flags.HomeDir = None,
) -> None:
    """Trace a report again after each rebuild. With no report, list those that are watched."""
    from attribution.store import watched
    from attribution.store.home import Home

    if report and remove:
        raise InputError("Give either a report to watch or --remove NAME, and not both.")
    if report:
        name = watched.watch(report, name=name, sample=sample, home=home)
        say(f"Watching {name}, from the next rebuild on.")
    elif remove:
        watched.unwatch(remove, home=home)
        say(f"No longer watching {remove}.")
    else:
        results = watched.latest_results(Home.at(home).open())
        say(
            "\n".join(map(describe_watch, results)) or "No report is watched. Run `attribution watch REPORT`."
        )


def _print_freshness(found: "Status") -> None:
    from attribution.store.manifest import REFIT_ADVICE

    if not (current := next((build for build in found.builds if build.current), None)):
        say(f"{found.home} holds no build yet. Run `attribution index CORPUS --model MODEL`.")
        return
    say(f"{found.home} serves build {current.build_id} of {current.model}, made {_ago(current.created_at)}.")
    for name in found.changed_inputs:
        say(plain(f"Stale: {name} has changed or gone since. Run `attribution index`.", "yellow"))
    if not found.changed_inputs:
        say("None of its local files has changed since.")
    if found.refit_advised:
        say(plain(REFIT_ADVICE, "yellow"))


def _ago(moment: datetime) -> str:
    minutes = int((datetime.now(UTC) - moment.replace(tzinfo=UTC)).total_seconds() // 60)
    if minutes < 120:
        return f"{minutes} min ago"
    return f"{minutes // 60} h ago" if minutes < 48 * 60 else f"{minutes // (24 * 60)} days ago"
