import os
import subprocess
import sys
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest

DEADLINE = 900


class Background:
    """A Python process and all that it starts, watched for what they listen on and whom they call."""

    def __init__(self, arguments, folder, cache):
        self.folder, self.log, self._seen = folder, folder / "output", set()
        paths = filter(None, [str(Path(__file__).parent / "offline"), os.environ.get("PYTHONPATH")])
        audited = {"PYTHONPATH": os.pathsep.join(paths), "AUDIT_FOLDER": str(folder)}
        # Without these, it is the product that has to keep its libraries quiet.
        own = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "RAY_", "DO_NOT_TRACK"))}
        with self.log.open("w") as log:
            self.process = psutil.Popen(
                [sys.executable, *map(str, arguments)],
                env=own
                | audited
                | {"XDG_CACHE_HOME": str(cache), "PYTHONUNBUFFERED": "1", "PREFECT_API_URL": ""},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    @property
    def output(self):
        return self.log.read_text()

    def audited(self, name):
        return (self.folder / name).read_text().splitlines() if (self.folder / name).exists() else []

    def family(self):
        """Those still alive, orphans included."""
        with suppress(psutil.NoSuchProcess):
            self._seen |= {self.process, *self.process.children(recursive=True)}
        return [process for process in self._seen if _is_alive(process)]

    def listening(self):
        addresses = set()
        for process in self.family():
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                listeners = [c for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
                addresses |= {str(ip_address(c.laddr.ip.removeprefix("::ffff:"))) for c in listeners}
        return addresses

    def until(self, condition, every=0.2):
        end = time.monotonic() + DEADLINE
        while True:
            alive = self.family()
            if result := condition():
                return result
            assert alive and time.monotonic() < end, self.output
            time.sleep(every)

    def finish(self):
        """The exit status, once the last of its processes has gone too."""
        self.until(lambda: not self.family())
        return self.process.wait()

    def kill_all(self):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(scope="module")
def background(tmp_path_factory, pytestconfig):
    started = []

    def start(*arguments, cache=None):
        cache = cache or pytestconfig.cache.mkdir("prefect")
        started.append(Background(arguments, tmp_path_factory.mktemp("process"), cache))
        return started[-1]

    yield start
    for process in started:
        process.kill_all()
