"""What a command needs around it to run a flow."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from attribution_flows.cli.terminal import show_progress
from attribution_flows.servers import command_server


@contextmanager
def running_flows() -> Iterator[None]:
    """Import flows inside this, so that Prefect finds its server."""
    with command_server():
        with show_progress("Starting", None):
            import_module("transformers.modeling_utils")  # The slowest import, while the server starts.
            from attribution_flows.task_runner import watcher

        watcher.set(show_progress)
        yield
