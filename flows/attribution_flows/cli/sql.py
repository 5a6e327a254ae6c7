"""`attribution sql`"""

from typing import Annotated

from typer import Argument

import attribution
from attribution.store.tables import TABLES
from attribution_flows.cli import flags
from attribution_flows.cli.terminal import heading, plain, print_json, print_table, say


def sql(
    query: Annotated[str | None, Argument(help="DuckDB SQL. Leave it out to list the tables.")] = None,
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Query the documents, runs and candidates."""
    if query is None:
        _list_tables(as_json)
        return
    rows = attribution.sql(query, home=home)
    if as_json:
        print_json(rows)
    elif rows:
        print_table(list(rows[0]), [list(row.values()) for row in rows])
    else:
        say("No rows.")


def _list_tables(as_json: bool) -> None:
    if as_json:
        print_json(
            [
                {"table": t.name, "about": t.about, "columns": t.column_names, "example": t.example}
                for t in TABLES
            ]
        )
        return
    for table in TABLES:
        heading(table.name)
        say(f"  {table.about}")
        say(plain(f"  {', '.join(table.column_names)}", "dim"))
        say(plain(f'  attribution sql "{table.example}"', "cyan"))
