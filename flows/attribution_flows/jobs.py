"""What a served flow run needs around it: its home, its row in `jobs`, and an end when the server's comes."""

import logging
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from prefect import get_run_logger
from prefect.runtime import flow_run

from attribution.core.errors import InputError
from attribution.core.processes import exit_with_parent
from attribution.store.home import Home
from attribution.store.jobs import Job, recorded
from attribution_flows.artifacts import printable, publish


@contextmanager
def as_job(kind: str) -> Iterator[tuple[Home, Job]]:
    """The block fills in the job's `message`, and its `build_id` and `run_id` if it has them."""
    if exit_with_parent():
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which cancels its jobs.
    home, job = Home.at().open(), Job(kind=kind, flow_run_id=flow_run.id)
    logger, notices = logging.getLogger("attribution"), _RunLog(get_run_logger())
    logger.addHandler(notices)
    for name in ("prefect.engine", "prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_without_needless_traceback)
    try:
        with recorded(home, job), _in_the_forms_terms():
            yield home, job
    except Exception as error:
        publish("failure", {"Failed": [job.message or str(error)]}, unlogged=["Failed"])
        raise
    finally:
        logger.removeHandler(notices)


@contextmanager
def _in_the_forms_terms() -> Iterator[None]:
    """Whoever fills in Prefect's form has fields, where a message names the command line's flags."""
    fields = {f"--{name.replace('_', '-')}": name for name in flow_run.parameters}
    try:
        yield
    except InputError as error:
        # What stands in backticks is a whole command, for a shell.
        flags = r"`[^`]*`|(--[a-z-]+)(?: (?:TEXT|FILE|DIR)\b)?"
        message = re.sub(
            flags, lambda m: f"the field `{fields[m[1]]}`" if m[1] in fields else m[0], str(error)
        )
        raise InputError(message) from None


class _RunLog(logging.Handler):
    """Shows our notices among the flow run's logs."""

    def __init__(self, run_logger: "logging.Logger | logging.LoggerAdapter[logging.Logger]") -> None:
        super().__init__(logging.WARNING)
        self._run_logger = run_logger

    def emit(self, record: logging.LogRecord) -> None:
        self._run_logger.warning(printable(record.getMessage()))


def _without_needless_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(record.exc_info[1], InputError):
        record.exc_info = None
    return True
