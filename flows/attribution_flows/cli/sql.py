"""`attribution sql`"""

import sys
from typing import Annotated

from typer import Argument

import attribution
from attribution.core.csv_cells import csv_line, mark_as_text
from attribution.core.errors import InputError
from attribution.core.visible_text import make_visible
from attribution.store.tables import TABLES
from attribution_flows.cli import flags
from attribution_flows.cli.terminal import as_text, err, heading, out, plain, print_json, print_table, say

ONE_LINE = str.maketrans({"\n": "\\n", "\t": "\\t"})


def sql(
    query: Annotated[str | None, Argument(help="DuckDB SQL. Leave it out to list the tables.")] = None,
    as_csv: Annotated[
        bool, flags.flag("Print CSV for a spreadsheet. --json is exact.", None, "--csv")
    ] = False,
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Query the documents, runs and candidates. In a pipe, each row is one line of tab-separated values."""
    if as_csv and (as_json or query is None):
        raise InputError("--csv needs a query, and does not go with --json.")
    if query is None:
        _list_tables(as_json)
        return
    if as_json:
        print_json(attribution.sql(query, home=home))
        return
    from attribution.commands.sql import names_and_rows

    names, rows = names_and_rows(query, (), home)
    if as_csv:
        shown = make_visible if sys.stdout.isatty() else str
        for row in [names, *rows]:
            print(csv_line(shown(mark_as_text(it) if isinstance(it, str) else as_text(it)) for it in row))
    elif not rows:
        err.print("No rows.")
    elif out.is_terminal:
        print_table(names, rows)
    else:
        for row in [names, *rows]:
            print("\t".join(make_visible(as_text(value)).translate(ONE_LINE) for value in row))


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
