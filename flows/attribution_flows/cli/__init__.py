"""The `attribution` command. Each command imports its heavy libraries only when it runs."""

import errno
import io
import logging
import os
import sys
from collections.abc import Callable

import typer
from rich.text import Text

from attribution.core.errors import InputError
from attribution.core.files import full_disk_as_os_error
from attribution_flows.cli import (
    audit,
    check,
    cure,
    demo,
    index,
    nla,
    preview,
    runs,
    scan,
    serve,
    sql,
    status,
    trace,
    verify,
)
from attribution_flows.cli.libraries import configure_libraries, exiting_quickly
from attribution_flows.cli.terminal import NoticeHandler, OnlyOnce, err, plain

app = typer.Typer(
    help="Trace a fine-tuned language model's behaviour to the training documents that taught it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Find a cause": [demo.demo, preview.preview, check.check, index.index, trace.trace, runs.show, sql.sql],
    "Find a behaviour": [audit.audit, scan.scan, scan.review, audit.overlap],
    "Cure it": [cure.cure, verify.verify, runs.clean],
    "Run unattended": [serve.serve, status.status, status.watch, status.rollback],
}
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(nla.app, name="nla", rich_help_panel="Find a cause")


def main() -> None:
    _prepare_process()
    with exiting_quickly():
        _run()


def _run() -> None:
    try:
        with full_disk_as_os_error():
            app()
    except InputError as error:
        _fail(str(error), status=2)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
            _fail(f"{error.filename} cannot be used ({error.strerror}). Choose another place.", status=2)
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        where = f" at {error.filename}" if error.filename else ""
        _fail(
            f"The disk is full{where}. Free some space and run this again; finished work is kept.", status=1
        )
    except RuntimeError as error:
        from torch import OutOfMemoryError  # Slow to import, and most commands need none of it.

        if not isinstance(error, OutOfMemoryError):
            raise
        _fail("The GPU ran out of memory. Free some and run this again; finished work is kept.", status=1)


def _prepare_process() -> None:
    configure_libraries()
    if not err.is_terminal:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("attribution")
    logger.handlers, logger.propagate = [NoticeHandler()], False
    logger.setLevel(logging.WARNING)
    devices = logging.getLogger("attribution.core.devices")
    devices.filters = [OnlyOnce()]  # A command may load its model many times.
    devices.setLevel(logging.INFO)


def _fail(message: str, status: int) -> None:
    err.print(Text("Error:", "bold red"), plain(message), soft_wrap=True)
    sys.exit(status)
