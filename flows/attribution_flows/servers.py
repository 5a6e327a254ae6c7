"""Finding or starting the Prefect server that flows report to. Enter these before importing Prefect.

Prefect's own temporary server makes the command wait for it, and outlives a command that is killed.
Ours start while the other libraries load, and always end with their parent.
"""

import errno
import logging
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Literal
from urllib.error import HTTPError
from urllib.request import urlopen

from filelock import FileLock, Timeout

from attribution.core.errors import InputError, first_line
from attribution.core.user_cache import make_user_cache

logger = logging.getLogger("attribution")

PATIENCE_SECONDS = 5
SERVER_BYTES = 16 * 2**20
"""Room for a new database and its journal."""
PRIVATE_SETTINGS = {
    "PREFECT_SERVER_API_MAX_PARAMETER_SIZE": "0",  # A report is a parameter, and has a limit of its own.
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_UI_ENABLED": "0",
    "PREFECT_API_DATABASE_MIGRATE_ON_START": "0",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "0",
}
DEDICATED_DEFAULTS = {
    "PREFECT_UI_API_URL": "/api",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
}
CLIENT_SETTINGS = {
    "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "0",
    "PREFECT_API_REQUEST_TIMEOUT": "600",  # The first request waits for the server to start.
}


@contextmanager
def command_server() -> Iterator[None]:
    """The server that the user has named, or a private one whose records last as long as the command."""
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
    if join_server():
        yield
        return
    # The server would die unseen, and the command with a connection error.
    if shutil.disk_usage(temporary := tempfile.gettempdir()).free < SERVER_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), temporary)
    folder, password = Path(tempfile.mkdtemp(prefix="attribution-")), f"command:{secrets.token_hex()}"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    settings = inherited | PRIVATE_SETTINGS | {"PREFECT_SERVER_API_AUTH_STRING": password}
    os.environ.pop("PREFECT_API_KEY", None)
    os.environ.update(PREFECT_API_AUTH_STRING=password, PREFECT_LOGGING_TO_API_ENABLED="0")
    with _started("private", socket.create_server(("127.0.0.1", 0)), folder, settings):
        yield


@contextmanager
def dedicated_server(folder: Path, host: str, port: int) -> Iterator["subprocess.Popen[bytes]"]:
    """With a UI and a scheduler. Its records stay in the folder."""
    folder.mkdir(exist_ok=True, mode=0o700)
    try:
        lock = FileLock(folder / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder.parent} is already being served. Stop that server first.") from None
    with lock:
        try:
            listener = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}, port {port} ({first_line(error)}). "
                "Give another --port or --host, or set PREFECT_API_URL to join a server that is there."
            ) from error
        if password := os.environ.get("PREFECT_SERVER_API_AUTH_STRING"):
            os.environ["PREFECT_API_AUTH_STRING"] = password
        pages = {"PREFECT_UI_STATIC_DIRECTORY": str((cache_folder() or folder) / "ui")}
        with _started("dedicated", listener, folder, DEDICATED_DEFAULTS | pages | os.environ) as server:
            yield server


def join_server() -> bool:
    """Whether `PREFECT_API_URL` or the active profile names a server. One that is no use is refused."""
    origin, remedy = "PREFECT_API_URL is", "Start that server, or unset the variable."
    if "PREFECT_API_URL" not in os.environ and (served := _server_of_profile()):
        os.environ["PREFECT_API_URL"] = served
        origin, remedy = "The active Prefect profile names", "Mend it, or set PREFECT_API_URL to nothing."
    if not (url := os.environ.get("PREFECT_API_URL")):
        return False
    from prefect.client.orchestration import get_client

    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except Exception as error:  # Its HTTP library's errors, and its own for a version that does not fit.
        raise InputError(f"{origin} {url}, which cannot be joined ({first_line(error)}). {remedy}") from error
    return True


def cache_folder() -> Path | None:
    """For what any Prefect server of this version can share. None where the user has no cache."""
    try:
        folder = make_user_cache() / f"prefect-{version('prefect')}"
        folder.mkdir(exist_ok=True, mode=0o700)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None


def _server_of_profile() -> str | None:
    """The active profile's API URL, if it answers. Importing Prefect to ask would fix its settings."""
    default = Path(os.environ.get("PREFECT_HOME") or "~/.prefect", "profiles.toml")
    try:
        path = Path(os.environ.get("PREFECT_PROFILES_PATH") or default).expanduser()
        saved = tomllib.loads(path.read_text("utf-8"))
        name = os.environ.get("PREFECT_PROFILE") or saved["active"]
        url = saved["profiles"][name]["PREFECT_API_URL"]
    except (OSError, RuntimeError, ValueError, KeyError, TypeError):
        return None
    if not url:
        return None
    try:
        with suppress(HTTPError):  # A demand for a password is an answer too.
            urlopen(f"{url.rstrip('/')}/health", timeout=PATIENCE_SECONDS).close()
    except (OSError, ValueError):
        # A profile outlives its server, and often names the one that `serve` is about to start.
        logger.warning("%s, of the Prefect profile %s, does not answer. Starting our own server.", url, name)
        return None
    logger.warning("Reporting to %s, as the Prefect profile %s says.", url, name)
    return url


@contextmanager
def _started(
    kind: Literal["private", "dedicated"], listener: socket.socket, folder: Path, settings: Mapping[str, str]
) -> Iterator["subprocess.Popen[bytes]"]:
    # The socket already listens, so a request made too early waits rather than fails.
    with listener, (folder / "server.log").open("w") as log:
        host, port = listener.getsockname()[:2]
        server = subprocess.Popen(
            [sys.executable, "-m", "attribution_flows.server_process", kind, str(listener.fileno())],
            env={**settings, "PREFECT_HOME": str(folder)},
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # Ctrl-C should reach the flow, which then needs the server to record it.
        )
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    unproxied = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), host]))
    url = f"http://[{host}]:{port}/api" if ":" in host else f"http://{host}:{port}/api"
    os.environ.update(CLIENT_SETTINGS, PREFECT_HOME=str(folder), PREFECT_API_URL=url, no_proxy=unproxied)
    with server:
        try:
            yield server
        finally:
            _flush_events()


def _flush_events() -> None:
    """Otherwise Prefect would try at exit, when the server has gone."""
    if "prefect" in sys.modules:
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        for worker in (EventsWorker, APILogWorker):
            worker.drain_all(timeout=10)
