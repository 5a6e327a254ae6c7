"""Running a flow with no server to set up.

Prefect's own temporary server makes the command wait for it, and outlives a command that is killed.
This one starts while the models' libraries load, and always ends with its parent.
"""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

SERVER_SETTINGS = {
    "PREFECT_UI_ENABLED": "0",
    "PREFECT_API_DATABASE_MIGRATE_ON_START": "0",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "0",
    "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
}
CLIENT_SETTINGS = {
    "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "0",
    "PREFECT_API_REQUEST_TIMEOUT": "300",  # The first request waits for the server to start.
    "PREFECT_LOGGING_TO_API_ENABLED": "0",
}


@contextmanager
def prefect_api() -> Iterator[None]:
    """Joins the server in `PREFECT_API_URL`, or starts one on loopback. Enter before importing Prefect."""
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
    if os.environ.get("PREFECT_API_URL"):
        yield
        return
    folder = _records_folder()
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    private = {"PREFECT_HOME": str(folder), "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
    # The socket listens from now on, so a request made too early waits rather than fails.
    with socket.create_server(("127.0.0.1", 0)) as listener, (folder / "server.log").open("w") as log:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        server = subprocess.Popen(
            [sys.executable, "-m", "attribution_flows.server_process", str(listener.fileno())],
            env=inherited | private | SERVER_SETTINGS,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # Ctrl-C should reach the flow, which then needs the server to record it.
        )
    unproxied = ",".join(
        filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"])
    )
    os.environ.update(private | CLIENT_SETTINGS | {"PREFECT_API_URL": url, "no_proxy": unproxied})
    with server:
        yield
        _flush_events()


def _flush_events() -> None:
    if "prefect" in sys.modules:
        from prefect.events.worker import EventsWorker

        EventsWorker.drain_all(timeout=5)


def _records_folder() -> Path:
    """Apart from the user's own Prefect database, which another version may have migrated."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "attribution" / f"prefect-{version('prefect')}"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder
