"""What executes the steps of a long job. This one just calls them; the flows' makes each a Prefect task."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Literal, ParamSpec, Protocol, TypeVar

from pydantic import Field

from attribution.core.frozen import Frozen
from attribution.core.progress import Advance, Progress, no_progress

P = ParamSpec("P")
R = TypeVar("R")
M = TypeVar("M", bound="Unloadable", contravariant=True)


Executor = Literal["local", "ray"]


class Execution(Frozen):
    """Where a build's shards run. It changes no result."""

    executor: Executor = "local"
    ray_address: str | None = None
    """An existing cluster. Without one, a cluster is started on this machine."""
    workers: int | None = Field(default=None, ge=1)
    devices: str | None = None
    """The GPUs of this machine to spread over, without Ray."""


class Unloadable(Protocol):
    def unload(self) -> None: ...


class Shard(Protocol[M]):
    """Work that can be pickled and done in any process that sees the home. `M` is its loaded models."""

    @property
    def size(self) -> int: ...

    def run(self, models: M, advance: Advance) -> None: ...

    def run_in_worker(self) -> None: ...


class Runner:
    def __init__(self, progress: Progress = no_progress) -> None:
        self.progress = progress

    def step(self, function: Callable[P, R], *arguments: P.args, **options: P.kwargs) -> R:
        return function(*arguments, **options)

    def on_ray(self, execution: Execution, lifetime: ExitStack) -> "Runner | None":
        """A runner whose shards run on Ray until `lifetime` ends, if this kind of runner can make one."""
        logging.getLogger(__name__).warning(
            "Shards run in this process. Only the `attribution` command and its flows use Ray."
        )
        return None

    def shards(self, description: str, shards: Sequence[Shard[M]], models: M) -> None:
        """Runs each with `models`, or in a worker with a copy of its own."""
        if shards:
            with self.progress(description, sum(shard.size for shard in shards)) as advance:
                for shard in shards:
                    self.step(shard.run, models, advance)
