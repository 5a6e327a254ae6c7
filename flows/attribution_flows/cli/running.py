"""What a command needs around it to run a flow."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from attribution_flows.cli.terminal import show_progress
from attribution_flows.servers import command_server


@contextmanager
def running_flows(home: Path | None) -> Iterator[None]:
    """Import flows inside this, so that Prefect finds its server."""
    from attribution.store.home import Home

    with command_server(Home.at(home)):
        with show_progress("Starting", None), _uncollected():
            for slow in ("transformers.modeling_utils", "peft"):  # While the server starts.
                import_module(slow)
            from attribution_flows.task_runner import watcher

        watcher.set(show_progress)
        try:
            yield
        finally:
            gc.unfreeze()  # Or Triton reports leaks at exit.


@contextmanager
def _uncollected() -> Iterator[None]:
    """Libraries' objects live as long as the process, and searching them for garbage takes seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
