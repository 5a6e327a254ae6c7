"""DuckDB views over a home's Parquet files. No database ever holds data, so none can lock out a writer."""

import glob
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from attribution.core.errors import InputError, first_line
from attribution.core.files import replacing
from attribution.core.fingerprints import fingerprint
from attribution.store.tables import TABLES, Table

DATABASE_FILE = "attribution.duckdb"
POINTER_FILE = "current.json"
PLACEHOLDER = "_empty"
"""A build, run or job with no rows. DuckDB refuses a pattern that matches no file."""
SPILLING_THREADS = min(4, os.cpu_count() or 1)
"""Each needs a share of the memory limit, which many would exhaust."""


def connect(scratch: Path | None = None) -> duckdb.DuckDBPyConnection:
    """A new in-memory database, as a user's SQL needs. Given a scratch folder, it spills rather than grow."""
    config: dict[str, Any] = {"autoinstall_known_extensions": False}
    if scratch:
        config |= {"temp_directory": str(scratch), "memory_limit": "1GB", "threads": SPILLING_THREADS}
    connection = duckdb.connect(config=config)
    connection.execute("SET enable_progress_bar = false")
    return connection


def cursor() -> duckdb.DuckDBPyConnection:
    """For our own small queries, which take less time than a new database does to start.

    The database behind it is shared, so make only temporary tables and change no setting.
    """
    connection = _database_of(os.getpid()).cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection


@cache
def _database_of(process: int) -> duckdb.DuckDBPyConnection:
    """A forked process needs its own, since a database's threads do not survive the fork."""
    return connect()


def quoted(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def parquet(path: Path) -> str:
    """SQL that reads one file, whatever characters its path holds."""
    return f"read_parquet({quoted(glob.escape(str(path)))}, hive_partitioning = false)"


def confined_to(path: Path) -> duckdb.DuckDBPyConnection:
    """A database that can read no other file, for a condition, which may have come over the network."""
    connection = connect()
    connection.execute("SET allowed_paths = ?", [[str(path), glob.escape(str(path))]])
    connection.execute("SET enable_external_access = false; SET python_enable_replacements = false")
    return connection


def write_table(table: Table, rows: Iterable[Mapping[str, Any]], folder: Path) -> None:
    with cursor() as connection, replacing(folder / f"{table.name}.parquet") as path:
        connection.execute(f"CREATE TEMP TABLE written ({table.columns})")
        if listed := list(rows):
            import pyarrow as pa

            connection.register("given", pa.Table.from_pylist(listed))
            connection.execute("INSERT INTO written BY NAME FROM given")
        connection.execute(
            f"COPY written TO {quoted(path)} (FORMAT parquet, COMPRESSION zstd, USE_TMP_FILE false)"
        )


def read_table(table: Table, folder: Path, where: str | None = None) -> list[dict[str, Any]]:
    """The rows that meet a user's condition. Columns that were added after the file was written are None."""
    if not (path := folder / f"{table.name}.parquet").exists():
        return []
    with cursor() if where is None else confined_to(path) as connection:
        connection.execute(f"CREATE TEMP TABLE known ({table.columns})")
        stored = f"FROM known UNION ALL BY NAME FROM {parquet(path)}"
        connection.execute(f"CREATE TEMP TABLE {table.name} AS {stored}")
        rows = connection.table(table.name)
        if where is None:
            return rows.to_arrow_table().to_pylist()
        try:
            return rows.filter(where).to_arrow_table().to_pylist()
        except duckdb.Error as error:
            raise InputError(
                f"--where {where}: {first_line(error)}. Give a condition on the table `{table.name}`, "
                f"whose columns are {', '.join(table.column_names)}."
            ) from error


def query(home: Path, sql: str, parameters: Iterable[object] = ()) -> list[dict[str, Any]]:
    names, rows = names_and_rows(home, sql, parameters)
    return [dict(zip(names, row, strict=True)) for row in rows]


def names_and_rows(
    home: Path, sql: str, parameters: Iterable[object] = (), build_id: str | None = None
) -> tuple[list[str], list[tuple[Any, ...]]]:
    """`build_id` is the build to read as the current one, whatever is published meanwhile."""
    with connect() as connection:
        try:
            # Binding a view opens its files, so only those that the query may name are made.
            connection.execute(_views(home, [t for t in TABLES if t.name in sql.lower()] or TABLES, build_id))
            result = connection.execute(sql, list(parameters) or None)
            names = _distinct([column[0] for column in result.description]) if result else []
            return names, result.fetchall() if result else []
        except duckdb.Error as error:
            raise InputError(
                f"{str(error).strip()}\nRun `attribution sql` alone to list the tables."
            ) from error


def refresh(home: Path) -> None:
    """Rewrites the database file if the home has moved or this release has other tables."""
    views = _views(home, TABLES)
    stamp, current = home / ".views", fingerprint(views, [table.columns for table in TABLES])
    if (home / DATABASE_FILE).exists() and stamp.exists() and stamp.read_text() == current:
        return
    with suppress(OSError, duckdb.IOException):  # A read-only home still answers `sql`.
        for table in TABLES:
            write_table(table, [], home / table.folder / PLACEHOLDER)
        with replacing(home / DATABASE_FILE) as path:
            path.unlink()  # DuckDB takes an empty file for a damaged database.
            with duckdb.connect(path) as connection:
                connection.execute(views)
        with replacing(stamp) as path:
            path.write_text(current)


def _views(home: Path, tables: list[Table], build_id: str | None = None) -> str:
    return "".join(f"CREATE VIEW {table.name} AS {_rows(home, table, build_id)};" for table in tables)


def _rows(home: Path, table: Table, build_id: str | None) -> str:
    root, name = Path(glob.escape(str(home))), f"{table.name}.parquet"
    every = quoted(root / table.folder / "*" / name)
    if not table.current_build_only:
        return f"FROM read_parquet({every}, union_by_name = true, hive_partitioning = false)"
    if build_id:
        own = home / table.folder / build_id / name
        return f"FROM {parquet(own if own.exists() else home / table.folder / PLACEHOLDER / name)}"
    # Filtered by file name, other builds' files are never opened, so pruning them cannot fail a query.
    # Without a cardinality, the planner would open them to estimate one.
    files = f"[{quoted(root / table.folder / PLACEHOLDER / name)}, {every}]"
    columns = "columns = {build_id: VARCHAR, earlier: 'VARCHAR[]'}"
    pointer = f"read_json({quoted(root / POINTER_FILE)}, {columns}, hive_partitioning = false)"
    builds = quoted(home / table.folder)
    listed = (
        f"SELECT parse_dirpath(file, 'forward_slash') FROM glob({quoted(root / table.folder / '*' / '*')})"
    )
    # Files are listed, in the order written, when a query is planned, and the pointer is read when it runs.
    # However many builds were published between the two, the query reads the last that it had listed.
    published = f"""SELECT concat_ws('/', {builds}, unnest(ids)) AS folder, generate_subscripts(ids, 1) AS age
        FROM (SELECT list_prepend(build_id, earlier) AS ids FROM {pointer})"""
    wanted = (
        f"SELECT arg_min(folder, age) || {quoted('/' + name)} FROM ({published}) WHERE folder IN ({listed})"
    )
    return f"""SELECT * EXCLUDE (filename, wanted)
        FROM (SELECT ({wanted}) AS wanted)
        JOIN read_parquet({files}, filename = true, hive_partitioning = false, explicit_cardinality = 1000000)
        ON filename = wanted"""


def _distinct(names: list[str]) -> list[str]:
    """A join can give two columns one name, and a row object would keep only the last."""
    return [f"{name}_{names[:i].count(name)}" if name in names[:i] else name for i, name in enumerate(names)]
