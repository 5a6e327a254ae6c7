"""Spreads a build's shards over one machine's GPUs. Each worker is a process with its own model."""

import multiprocessing
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from functools import cached_property
from multiprocessing.queues import SimpleQueue

import torch

from attribution.core.devices import usable_cards
from attribution.core.errors import InputError
from attribution.core.processes import exit_with_parent
from attribution.core.runner import Execution, M, Runner, Shard

ALL, CPU = "all", "cpu"
VISIBLE = "CUDA_VISIBLE_DEVICES"


@contextmanager
def spread_shards(runner: Runner, execution: Execution) -> Iterator[Runner]:
    """A runner like the given one, whose shards run where `execution` says."""
    with ExitStack() as lifetime:
        if execution.executor == "ray" and (on_ray := runner.on_ray(execution, lifetime)):
            yield on_ray
        else:
            yield DeviceRunner(execution.devices, runner, lifetime) if execution.devices else runner


def worker_cards(devices: str, cards: Sequence[str]) -> list[str]:
    """Each worker's CUDA_VISIBLE_DEVICES. In `devices`, commas separate workers and + joins their GPUs."""
    if devices == ALL:
        return list(cards) or [""]
    workers = []
    for worker in devices.replace(" ", "").replace("cuda:", "").split(","):
        if not re.fullmatch(rf"{CPU}|\d+(\+\d+)*", worker):
            raise InputError(f"--devices {devices} cannot be read. Write it as 0,1,2 or 0+1,2+3 or {ALL}.")
        numbers = [] if worker == CPU else [int(number) for number in worker.split("+")]
        if numbers and max(numbers) >= len(cards):
            raise InputError(
                f"--devices names GPU {max(numbers)}, and this machine has {len(cards)}. "
                "Count them from 0, or give --devices auto."
            )
        workers.append(",".join(cards[number] for number in numbers))
    return workers


def visible_cards() -> list[str]:
    count = usable_cards()
    return os.environ.get(VISIBLE, ",".join(map(str, range(count)))).split(",")[:count]


class DeviceRunner(Runner):
    """Runs shards in worker processes, which start at the first shard and last until `lifetime` ends."""

    def __init__(self, devices: str, parent: Runner, lifetime: ExitStack) -> None:
        super().__init__(parent.progress)
        self.step = parent.step  # type: ignore[method-assign]
        self._cards, self._lifetime = worker_cards(devices, visible_cards()), lifetime
        if first := self._cards[0].partition(",")[0]:  # The whitening is fitted in this process.
            lifetime.enter_context(torch.cuda.device(visible_cards().index(first)))

    def shards(self, description: str, shards: Sequence[Shard[M]], models: M) -> None:
        if shards:
            models.unload()  # The workers need the memory.
            self.step(self._run_all, description, shards)

    def _run_all(self, description: str, shards: Sequence[Shard[M]]) -> None:
        with self.progress(description, sum(shard.size for shard in shards)) as advance:
            try:
                for finished in as_completed([self._pool.submit(_run, shard) for shard in shards]):
                    advance(finished.result())
            except BrokenProcessPool as error:
                raise InputError(
                    "A worker died, most likely for lack of memory. Run this again with fewer --devices; "
                    "finished shards are kept."
                ) from error

    @cached_property
    def _pool(self) -> ProcessPoolExecutor:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
        unclaimed: SimpleQueue[str] = context.SimpleQueue()
        for cards in self._cards:
            unclaimed.put(cards)
        threads = max(1, torch.get_num_threads() // len(self._cards))
        pool = ProcessPoolExecutor(len(self._cards), context, _claim, (unclaimed, threads))
        self._lifetime.callback(pool.shutdown, cancel_futures=True)
        return pool


def _claim(unclaimed: "SimpleQueue[str]", threads: int) -> None:
    os.environ[VISIBLE] = unclaimed.get()
    torch.set_num_threads(threads)
    exit_with_parent()


def _run(shard: Shard[M]) -> int:
    shard.run_in_worker()
    return shard.size
