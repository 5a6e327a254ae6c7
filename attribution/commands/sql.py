"""Users' SQL over a home."""

from collections.abc import Sequence
from typing import Any

from attribution.store import database
from attribution.store.home import Home, HomeLike


def sql(query: str, parameters: Sequence[object] = (), *, home: HomeLike = None) -> list[dict[str, Any]]:
    """The rows of a DuckDB query over the home's tables. `parameters` fill its `?` placeholders."""
    return database.query(Home.at(home).open().path, query, parameters)
