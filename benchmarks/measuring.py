"""`attribution` as a whole process, timed, with its memory watched."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import psutil


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_bytes: int
    """Of the process and its children, without the pages of mapped files, which the system can drop."""
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_bytes / 1e9:.2f} GB"


def run(*arguments: object, checkout: Path | None = None) -> Measured:
    """`checkout` is another version of this repository, to run in place of the installed one."""
    packages = [str(checkout / name) for name in ("", "flows", "kernels")] if checkout else []
    environment = os.environ | ({"PYTHONPATH": os.pathsep.join(packages)} if checkout else {})
    with TemporaryFile("w+") as output:
        started, peak = time.monotonic(), 0
        process = psutil.Popen(
            [sys.executable, "-P", "-m", "attribution_flows.cli", *map(str, arguments)],
            stdout=output,
            env=environment,
        )
        while True:
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                status = process.wait(timeout=0.2)
                break
            with suppress(psutil.NoSuchProcess):
                family = [member.memory_info() for member in [process, *process.children(recursive=True)]]
                peak = max(peak, sum(memory.rss - memory.shared for memory in family))
        if status:
            raise RuntimeError(f"attribution {arguments[0]} ended with status {status}")
        output.seek(0)
        return Measured(time.monotonic() - started, peak, output.read())
