"""The state of a home at a glance. `status --json` prints the same."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from attribution.core.frozen import Frozen
from attribution.store import database
from attribution.store.home import Home, HomeLike
from attribution.store.jobs import Job, running_jobs
from attribution.store.manifest import Counts, current_manifest, kept_manifests
from attribution.store.stamps import changed_inputs
from attribution.store.watched import WatchResult, latest_results

RECENT_JOBS = 10


class KeptBuild(Counts):
    build_id: str
    created_at: datetime
    current: bool
    model: str


class Status(Frozen):
    home: str
    builds: list[KeptBuild]
    """Those that can be rolled back to, newest first."""
    changed_inputs: list[str]
    """The sources and model folders that have been touched or removed since the current build read them."""
    refit_advised: bool
    watched: list[WatchResult]
    jobs: list[Job]
    """Those that are running, then the last few."""
    disk_bytes: dict[str, int]
    """By folder of the home."""


def status(*, home: HomeLike = None) -> Status:
    """Loads no model and reads no corpus."""
    place = Home.at(home).open()
    current, running = current_manifest(place), running_jobs(place)
    ended = database.query(place.path, "FROM jobs ORDER BY started_at DESC LIMIT ?", [RECENT_JOBS])
    return Status(
        home=str(place.path),
        builds=[
            KeptBuild(
                build_id=manifest.build_id,
                created_at=manifest.created_at,
                current=manifest == current,
                model=manifest.settings.model.model,
                **manifest.counts.model_dump(),
            )
            for manifest in kept_manifests(place)
        ],
        changed_inputs=changed_inputs(current) if current else [],
        refit_advised=bool(current and current.refit_advised),
        watched=latest_results(place),
        jobs=[*running, *(Job(**row) for row in ended)],
        disk_bytes={folder.name: _bytes_under(folder) for folder in sorted(place.path.glob("*/"))},
    )


def _bytes_under(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # A build may be at work.
                total += Path(parent, name).lstat().st_size
    return total
