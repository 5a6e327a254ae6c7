"""A Prefect server that ends with its parent: `python -m attribution_flows.server_process KIND SOCKET_FD`."""

import asyncio
import os
import shutil
import socket
import sqlite3
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from attribution.core.files import replacing
from attribution_flows.kept_runs import DATABASE
from attribution_flows.servers import cache_folder

if TYPE_CHECKING:
    from starlette.types import ASGIApp


def main() -> None:
    private, listener = sys.argv[1] == "private", socket.socket(fileno=int(sys.argv[2]))
    folder = Path(os.environ["PREFECT_HOME"])
    tidy = (lambda: shutil.rmtree(folder, ignore_errors=True)) if private else (lambda: None)
    threading.Thread(target=_exit_with_parent, args=[tidy], daemon=True).start()

    import uvicorn

    app = _private_app(folder) if private else _dedicated_app(listener)
    uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_keep_alive=60)).run(sockets=[listener])


def _private_app(folder: Path) -> "ASGIApp":
    from prefect.server.api.server import create_app

    _blank_database(folder / DATABASE)
    return create_app(ephemeral=True, final=True)


def _dedicated_app(listener: socket.socket) -> "ASGIApp":
    from prefect.server.api.server import create_app

    from attribution_flows.same_origin import SameOrigin
    from attribution_flows.trigger_retries import TriggerRetries

    return SameOrigin(TriggerRetries(create_app(final=True)), listener.getsockname()[0])


def _blank_database(path: Path) -> None:
    """Migrating takes seconds, so it is done once, and each later command starts from a copy."""
    from prefect.server.database import provide_database_interface

    if not (cache := cache_folder()):
        asyncio.run(provide_database_interface().create_db())
        return
    blank = cache / "blank.db"
    with FileLock(cache / "blank.lock"):
        if blank.exists():
            shutil.copyfile(blank, path)
            return
        asyncio.run(provide_database_interface().create_db())
        # The copy only saves time, so a full cache is no reason to fail.
        with suppress(OSError), replacing(blank) as copy, closing(sqlite3.connect(path)) as migrated:
            migrated.execute("VACUUM INTO ?", [str(copy)])


def _exit_with_parent(tidy: Callable[[], None]) -> None:
    """Standard input closes however the parent ends, SIGKILL included."""
    os.read(sys.stdin.fileno(), 1)
    tidy()
    os._exit(0)


if __name__ == "__main__":
    main()
