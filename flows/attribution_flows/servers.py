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
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from filelock import FileLock, Timeout

from attribution.core.errors import InputError, first_line
from attribution.core.files import replacing
from attribution.core.user_cache import make_user_cache
from attribution_flows.kept_runs import keep_runs

if TYPE_CHECKING:
    from attribution.store.home import Home

logger = logging.getLogger("attribution")

OWN_PASSWORD = "PREFECT_SERVER_API_AUTH_STRING"
PASSWORD_FILE = "password"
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
def command_server(home: "Home") -> Iterator[None]:
    """The server that the user has named, or a private one whose runs are kept in the home."""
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
    settings = inherited | PRIVATE_SETTINGS | {OWN_PASSWORD: password}
    os.environ.pop("PREFECT_API_KEY", None)
    os.environ.update(PREFECT_API_AUTH_STRING=password, PREFECT_LOGGING_TO_API_ENABLED="0")
    with _started("private", socket.create_server(("127.0.0.1", 0)), folder, settings):
        try:
            yield
        finally:
            _flush_events()
            try:
                if home.exists:
                    keep_runs(folder, home.server)
            except (OSError, sqlite3.Error) as error:  # The command's own work is done, and stands.
                logger.warning("`serve` will not show this run: %s (%s).", home.server, first_line(error))


@contextmanager
def dedicated_server(folder: Path, host: str, port: int) -> Iterator["subprocess.Popen[bytes]"]:
    """With a UI, a scheduler and a password. Its records stay in the folder."""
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
        password = os.environ.get(OWN_PASSWORD) or _kept_password(folder / PASSWORD_FILE)
        os.environ["PREFECT_API_AUTH_STRING"] = password
        pages = {"PREFECT_UI_STATIC_DIRECTORY": str((cache_folder() or folder) / "ui")}
        settings = DEDICATED_DEFAULTS | pages | os.environ | {OWN_PASSWORD: password}
        with _started("dedicated", listener, folder, settings) as server:
            try:
                yield server
            finally:
                _flush_events()


def join_server() -> bool:
    """Whether `PREFECT_API_URL` names a server. One that is no use is refused.

    A Prefect profile is not a request to send reports anywhere, so without the variable none is heeded.
    """
    if not (url := os.environ.get("PREFECT_API_URL")):
        for name in ("PREFECT_PROFILE", "PREFECT_PROFILES_PATH"):
            os.environ.pop(name, None)
        return False
    from prefect.client.orchestration import get_client

    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except Exception as error:  # Its HTTP library's errors, and its own for a version that does not fit.
        raise InputError(
            f"PREFECT_API_URL is {url}, which cannot be joined ({first_line(error)}). "
            "Start that server, give its password as PREFECT_API_AUTH_STRING, or unset the variable."
        ) from error
    return True


def cache_folder() -> Path | None:
    """For what any Prefect server of this version can share. None where the user has no cache."""
    try:
        folder = make_user_cache() / f"prefect-{version('prefect')}"
        folder.mkdir(exist_ok=True, mode=0o700)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None


def _kept_password(path: Path) -> str:
    """Made once, so that clients outlast a restart."""
    if not (path.exists() and path.read_text().strip()):
        with replacing(path) as scratch:
            scratch.write_text(f"attribution:{secrets.token_hex(16)}")
    return path.read_text().strip()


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
        yield server


def _flush_events() -> None:
    """Otherwise Prefect would try at exit, when the server has gone."""
    if "prefect" in sys.modules:
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        for worker in (EventsWorker, APILogWorker):
            worker.drain_all(timeout=10)
