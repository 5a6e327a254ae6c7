"""What became of each scheduled or triggered job, whether it finished, failed or was killed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from attribution.core.errors import InputError, first_line
from attribution.core.files import full_disk_as_os_error, new_folder, new_id, replacing
from attribution.store import database
from attribution.store.home import Home
from attribution.store.locks import lease, unused
from attribution.store.tables.of_jobs import JOBS

INTERRUPTED = "It was stopped or killed before it finished."


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


class Job(BaseModel):
    job_id: str = Field(default_factory=new_id)
    kind: str
    status: Literal["running", "completed", "skipped", "failed", "interrupted"] = "running"
    started_at: datetime = Field(default_factory=_now)
    ended_at: datetime | None = None
    message: str = ""
    build_id: str | None = None
    run_id: str | None = None
    flow_run_id: str | None = None


@contextmanager
def recorded(home: Home, job: Job) -> Iterator[Job]:
    """The job's row is written once, at its end. Until then a leased marker stands for it."""
    running_jobs(home)
    marker = home.jobs / f"{job.job_id}.json"
    with ExitStack() as leases:
        with replacing(marker) as path:
            path.write_text(job.model_dump_json())
            leases.enter_context(lease(path) or ExitStack())  # Before anyone can see it.
        try:
            yield job
            job.status = "completed" if job.status == "running" else job.status
        except InputError as error:
            job.status, job.message = "failed", str(error)
            raise
        except Exception as error:
            job.status, job.message = "failed", f"{type(error).__name__}: {first_line(error)}"
            raise
        finally:
            job.ended_at = _now()
            _close(home, job, marker)


def running_jobs(home: Home) -> list[Job]:
    """Also gives a row to each job that died without writing its own."""
    running = []
    for marker in sorted(home.jobs.glob("*.json")):
        with unused(marker) as abandoned, suppress(FileNotFoundError):
            job = Job.model_validate_json(marker.read_bytes())
            if abandoned:
                _close(home, job, marker)
            else:
                running.append(job)
    return running


def _close(home: Home, job: Job, marker: Path) -> None:
    if job.status == "running":
        job.status, job.message = "interrupted", INTERRUPTED
    # On a full disk the marker stays, and the row is written once there is room.
    with suppress(OSError), full_disk_as_os_error():
        if not (home.jobs / job.job_id).exists():
            with new_folder(home.jobs / job.job_id, scratch_in=home.scratch) as folder:
                database.write_table(JOBS, [job.model_dump()], folder)
        marker.unlink()
