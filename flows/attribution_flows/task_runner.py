"""Runs each step of a job as a Prefect task."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING

from prefect import Task
from prefect.cache_policies import NO_CACHE

from attribution.core.progress import Progress, no_progress
from attribution.core.runner import P, R, Runner

if TYPE_CHECKING:
    from attribution.models.models import ModelCache

watcher: ContextVar[Progress] = ContextVar("watcher", default=no_progress)
"""Where flows in this context show their progress. It cannot be a parameter, since those are stored."""
model_cache: ContextVar["ModelCache | None"] = ContextVar("model_cache", default=None)
"""Set by a command that runs several flows on one model, for the same reason."""


class TaskRunner(Runner):
    def __init__(self) -> None:
        super().__init__(watcher.get())
        # Not read by the flows themselves: Ray pickles a flow with the globals that it names.
        self.cache = model_cache.get()

    def step(self, function: Callable[P, R], *arguments: P.args, **options: P.kwargs) -> R:
        results: list[R] = []

        # Prefect walks a task's arguments and results, so models and tensors pass through a closure.
        def call() -> None:
            results.append(function(*arguments, **options))

        name = function.__qualname__.replace("_", " ").strip()
        Task(call, name=name, cache_policy=NO_CACHE, persist_result=False)()
        return results[0]
