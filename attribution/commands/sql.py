"""`sql`: DuckDB queries over a home's tables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from attribution.core.errors import InputError
from attribution.store import database
from attribution.store.home import Home, HomeLike
from attribution.store.locks import lease
from attribution.store.manifest import MANIFEST_FILE


def sql(query: str, parameters: Sequence[object] = (), *, home: HomeLike = None) -> list[dict[str, Any]]:
    """Runs a DuckDB query on the home's tables, and returns rows as dicts. `parameters` fill each `?`."""
    names, rows = names_and_rows(query, parameters, home)
    return [dict(zip(names, row, strict=True)) for row in rows]


def names_and_rows(
    query: str, parameters: Sequence[object], home: HomeLike
) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Returns a query's column names and rows. It reads one build, which is not pruned until it ends."""
    place = Home.at(home).open()
    with _held_build(place) as build_id:
        return database.names_and_rows(place.path, query, parameters, build_id)


@contextmanager
def _held_build(home: Home) -> Iterator[str | None]:
    build_id, held = None, None
    with suppress(InputError):  # With a damaged pointer, the other tables still answer.
        # A build that cannot be held has just been replaced and pruned, or else has lost its manifest.
        while not held and (current := home.current_build_id()) and current != build_id:
            build_id, held = current, lease(home.builds / current / MANIFEST_FILE)
    try:
        yield build_id
    finally:
        if held:
            held.close()
