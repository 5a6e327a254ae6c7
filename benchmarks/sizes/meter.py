"""A runner that measures each step."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from attribution.core.runner import P, R, Runner

SAMPLING_SECONDS = 0.05
LEAST_SECONDS = 1.0
"""Quicker steps are not listed."""


class Meter(Runner):
    """Memory is the resident set of this process and its children, mapped weights included."""

    def __init__(self) -> None:
        super().__init__()
        self._seconds, self._peaks, self._open = Counter[str](), Counter[str](), list[str]()
        threading.Thread(target=self._watch, daemon=True).start()

    def step(self, function: Callable[P, R], *arguments: P.args, **options: P.kwargs) -> R:
        with self.measuring(function.__qualname__):
            return function(*arguments, **options)

    @contextmanager
    def measuring(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        self._open.append(name)
        yield
        self._open.remove(name)
        self._seconds[name] += time.monotonic() - started

    def __str__(self) -> str:
        return "\n".join(
            f"{name:28} {seconds:7.0f} s {self._peaks[name] / 1e9:6.1f} GB"
            for name, seconds in self._seconds.items()
            if seconds >= LEAST_SECONDS
        )

    def _watch(self) -> None:
        process = psutil.Process()
        while True:
            time.sleep(SAMPLING_SECONDS)
            with suppress(psutil.NoSuchProcess):
                resident = sum(it.memory_info().rss for it in [process, *process.children(recursive=True)])
                for name in list(self._open):
                    self._peaks[name] = max(self._peaks[name], resident)
