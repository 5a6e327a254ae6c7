"""Runs a build's shards as Prefect tasks on Ray."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from prefect import Task
from prefect.cache_policies import NO_CACHE

from attribution.core.runner import Execution, M, Shard
from attribution_flows.ray_cluster import connected, require_ray
from attribution_flows.task_runner import TaskRunner


class BuildRunner(TaskRunner):
    """Hands a build's shards to Ray, if its settings ask for that."""

    def on_ray(self, execution: Execution, lifetime: ExitStack) -> "RayRunner":
        return RayRunner(execution, lifetime)


class RayRunner(TaskRunner):
    """The cluster is joined at the first shard, so that a build with nothing to do needs none."""

    def __init__(self, execution: Execution, lifetime: ExitStack) -> None:
        super().__init__()
        require_ray()
        self._execution, self._lifetime = execution, lifetime

    def shards(self, description: str, shards: Sequence[Shard[M]], models: M) -> None:
        if not shards:
            return
        models.unload()  # The workers need the memory.
        options = self._options  # Before anything imports Ray.
        import ray
        from prefect_ray import RayTaskRunner
        from prefect_ray.context import remote_options

        total = sum(shard.size for shard in shards)
        with (
            RayTaskRunner() as cluster,
            remote_options(**options),
            self.progress(description, total) as advance,
        ):
            # Ray gives the shard of a worker that dies to another.
            futures = [(cluster.submit(_as_task(shard, description), {}), shard) for shard in shards]
            waiting = {future.wrapped_future: (future, shard) for future, shard in futures}
            while waiting:
                for finished in ray.wait(list(waiting), timeout=1)[0]:
                    future, shard = waiting.pop(finished)
                    future.result()
                    advance(shard.size)

    @cached_property
    def _options(self) -> dict[str, Any]:
        with self.progress("Connecting to Ray", None):
            return self._lifetime.enter_context(connected(self._execution))


def _as_task(shard: Shard[M], description: str) -> "Task[[], None]":
    # Prefect walks and rebuilds a task's arguments, so the shard passes through a closure.
    def run() -> None:
        import ray
        import torch

        torch.set_num_threads(int(ray.get_runtime_context().get_assigned_resources()["CPU"]))
        shard.run_in_worker()

    return Task(run, name=description.lower(), cache_policy=NO_CACHE, persist_result=False)
