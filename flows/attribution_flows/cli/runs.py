"""`attribution show` and `clean`"""

import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

import attribution
from attribution_flows.cli import flags, remedy_flags, selection_flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.terminal import out, print_json, say

if TYPE_CHECKING:
    from attribution.cures.writing.cleaning import Cleaning


def show(
    run: Annotated[
        str, Argument(help="The id of a run, a scan or an audit; or latest, for the newest run.")
    ] = "latest",
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Open a page. It is one file, which works offline and can be sent as it is."""
    from attribution.pages.lookup import fresh_page

    page = fresh_page(run, home)
    if as_json:
        print_json({"run_id": page.parent.name, "page": str(page)})
        return
    say(str(page))
    if out.is_terminal:
        webbrowser.open(page.as_uri())


def clean(
    run: flags.RunId = "latest",
    output: Annotated[Path | None, flag("A new folder. Defaults to cleaned-RUN.", metavar="DIR")] = None,
    cause: selection_flags.Causes = None,
    ids: selection_flags.Ids = None,
    top: selection_flags.Top = None,
    where: selection_flags.Where = None,
    remedy: remedy_flags.Name = None,
    replace: remedy_flags.Replace = None,
    writer: remedy_flags.Writer = None,
    endpoint: flags.Endpoint = None,
    source: Annotated[list[str] | None, flag("This whole source. Repeatable.", selection_flags.PANEL)] = None,
    skip_invalid: Annotated[bool, flag("Copy bad records as they are.", None, "--skip-invalid")] = False,
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Write the corpus with a remedy applied (by default, drop), in its own formats. The input stays."""
    result = attribution.clean(
        run,
        output=output,
        remedy=remedy,
        replace=remedy_flags.substitutions(replace),
        writer=writer,
        endpoint=endpoint,
        causes=cause or [],
        sources=source or [],
        ids=ids,
        top=top,
        where=where,
        skip_invalid=skip_invalid,
        home=home,
    )
    if as_json:
        print_json(result.model_dump())
    else:
        print_cleaning(result)


def print_cleaning(result: "Cleaning") -> None:
    if result.removed or not result.diff:
        say(
            f"Kept {result.kept:,} documents and removed {result.removed:,}, listed in {result.removed_list}."
        )
    if result.diff:
        done = f"Added {result.added:,}" if result.added else f"Changed {result.changed:,}"
        say(f"{done} documents, as shown in {result.diff}.")
    for file in result.by_file:
        counts = {"removed": file.removed, "changed": file.changed, "added": file.added}
        done = ", ".join(f"{verb} {count:,}" for verb, count in counts.items() if count) or "removed 0"
        say(f"{file.copy}: {done} {'to' if file.added else 'of'} {file.kept + file.removed:,}")
    if result.companions:
        say(f"Other files copied, such as {result.companions[0].name}: {len(result.companions):,}.")
