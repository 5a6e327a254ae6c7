"""`attribution` as a whole process, timed, with its memory watched."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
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


def run(*arguments: object) -> Measured:
    with TemporaryFile("w+") as output:
        started, peak = time.monotonic(), 0
        process = psutil.Popen(
            [sys.executable, "-m", "attribution_flows.cli", *map(str, arguments)], stdout=output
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
