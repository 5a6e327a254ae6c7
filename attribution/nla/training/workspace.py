"""Where a training keeps its progress, so that the same command carries on after an interruption."""

import csv
import json
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from attribution.core.errors import InputError
from attribution.core.files import make_private_folder, replacing
from attribution.core.progress import Progress

STATE_FILE, CURVES_FILE = "progress.json", "curves.csv"
SAVE_EVERY_SECONDS = 60.0


class Workspace:
    def __init__(self, folder: Path, identity: str, progress: Progress) -> None:
        self.folder, self.progress = folder, progress
        self._state: dict[str, Any] = {"identity": identity, "finished": [], "seconds": {}, "curves": []}
        if (folder / STATE_FILE).exists():
            self._state = json.loads((folder / STATE_FILE).read_bytes())
        if self._state["identity"] != identity:
            raise InputError(
                f"{folder} holds a training of another model, corpus or settings. "
                "Repeat that command to finish it, or remove the folder."
            )
        self.points = Counter(stage for stage, _, name, _ in self._state["curves"] if name in ("fve", "loss"))
        """The steps that each stage has taken."""
        self._write()

    @classmethod
    @contextmanager
    def beside(
        cls, output: Path, identity: str, progress: Progress, restarts: bool = False
    ) -> Iterator["Workspace"]:
        """It is removed once the block has succeeded. `restarts` drops another training's progress."""
        folder = output.with_name(f"{output.name}.training")
        if folder.exists() and not (folder / STATE_FILE).exists() and any(folder.glob("[!.]*")):
            raise InputError(f"{folder} is in the way of this training. Move it, or choose another --output.")
        make_private_folder(folder)
        try:
            lock = FileLock(folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"{output} is already being trained. Wait, or choose another --output."
            ) from None
        with lock:
            state = folder / STATE_FILE
            if restarts and state.exists() and json.loads(state.read_bytes())["identity"] != identity:
                for path in folder.glob("[!.]*"):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            yield cls(folder, identity, progress)
        shutil.rmtree(folder)

    def is_finished(self, stage: str) -> bool:
        return stage in self._state["finished"]

    def finish(self, stage: str) -> None:
        self._state["finished"].append(stage)
        self._write()

    def timed(
        self, stage: str, seconds: float, save: Callable[[], None], done: Callable[[], float] = lambda: 0.0
    ) -> Iterator[float]:
        """Yields the share that is done, by the clock or by `done`, until either is whole."""
        if self.is_finished(stage):
            return
        used = saved = self._state["seconds"].get(stage, 0.0)
        with self.progress(stage, seconds) as advance:
            advance(used)
            while (share := max(used / seconds, done())) < 1:
                started = time.monotonic()
                yield share
                advance(spent := time.monotonic() - started)
                used = self._state["seconds"][stage] = used + spent
                if used - saved >= SAVE_EVERY_SECONDS:
                    save()
                    self._write()
                    saved = used
        save()
        self.finish(stage)

    def unsaved(self, stage: str, seconds: float, done: Callable[[], float]) -> Iterator[float]:
        """As `timed`, for work that is held in memory, and so begins again after an interruption."""
        self._state["seconds"].pop(stage, None)
        self._state["finished"] = [it for it in self._state["finished"] if it != stage]
        return self.timed(stage, seconds, lambda: None, done)

    def in_chunks(
        self, stage: str, seconds: float, name: str, done: Callable[[], float]
    ) -> Iterator[tuple[int, Path]]:
        """Yields each chunk's number and a file to write it to."""
        for _ in self.timed(stage, seconds, lambda: None, done):
            number = len(self.chunks(name))
            with replacing(self.folder / f"{name}-{number:05}") as path:
                yield number, path

    def chunks(self, name: str) -> list[Path]:
        return sorted(self.folder.glob(f"{name}-*"))

    def plot(self, stage: str, **values: float) -> None:
        seconds = round(self._state["seconds"].get(stage, 0.0), 1)
        self._state["curves"] += [[stage, seconds, name, round(value, 5)] for name, value in values.items()]
        self.points[stage] += 1

    def write_curves(self, folder: Path) -> None:
        with (folder / CURVES_FILE).open("w", newline="") as file:
            csv.writer(file).writerows([["stage", "seconds", "measure", "value"], *self._state["curves"]])

    def _write(self) -> None:
        with replacing(self.folder / STATE_FILE) as path:
            path.write_text(json.dumps(self._state))


def read_curves(folder: Path) -> dict[str, list[float]]:
    curves: dict[str, list[float]] = {}
    with (folder / CURVES_FILE).open(newline="") as file:
        for row in csv.DictReader(file):
            curves.setdefault(f"{row['stage']}: {row['measure']}", []).append(float(row["value"]))
    return curves
