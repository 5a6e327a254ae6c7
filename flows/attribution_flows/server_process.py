"""A Prefect API for the length of one command: `python -m attribution_flows.server_process SOCKET_FD`."""

import asyncio
import os
import socket
import sys
import threading
from pathlib import Path

from filelock import FileLock


def main() -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()

    import uvicorn
    from prefect.server.api.server import create_app

    folder = Path(os.environ["PREFECT_HOME"])
    with FileLock(folder / "migration.lock"):  # Commands that start together share the database.
        if not (folder / "migrated").exists():
            for unfinished in folder.glob("prefect.db*"):
                unfinished.unlink()
            asyncio.run(_migrate())
            (folder / "migrated").touch()
    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error"))
    server.run(sockets=[socket.socket(fileno=int(sys.argv[1]))])


async def _migrate() -> None:
    from prefect.server.database import provide_database_interface

    await provide_database_interface().create_db()


def _exit_with_parent() -> None:
    """Standard input closes however the parent ends, SIGKILL included."""
    sys.stdin.buffer.read()
    os._exit(0)


if __name__ == "__main__":
    main()
