"""What executes the steps of a long job. This one just calls them; the flows' makes each a Prefect task."""

from collections.abc import Callable, Sequence
from typing import ParamSpec, Protocol, TypeVar

from attribution.progress import Advance, Progress, no_progress

P = ParamSpec("P")
R = TypeVar("R")


class Shard(Protocol):
    """Work that can be pickled and done in any process that sees the home."""

    @property
    def size(self) -> int: ...

    def run(self, advance: Advance) -> None: ...


class Runner:
    def __init__(self, progress: Progress = no_progress) -> None:
        self.progress = progress

    def step(self, function: Callable[P, R], *arguments: P.args, **options: P.kwargs) -> R:
        return function(*arguments, **options)

    def shards(self, description: str, shards: Sequence[Shard]) -> None:
        if shards:
            with self.progress(description, sum(shard.size for shard in shards)) as advance:
                for shard in shards:
                    self.step(shard.run, advance)
