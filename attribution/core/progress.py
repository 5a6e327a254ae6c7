"""How long jobs report their progress, without knowing who is watching."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[float], None]
Progress = Callable[[str, float | None], AbstractContextManager[Advance]]
"""Given a description and a total, opens a bar and yields the function that advances it."""


@contextmanager
def no_progress(description: str, total: float | None) -> Iterator[Advance]:
    yield lambda amount: None


def rough_duration(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} hours" if seconds >= 7200 else f"{math.ceil(seconds / 60)} min"
