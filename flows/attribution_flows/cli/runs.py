"""`attribution show` and `clean`"""

import webbrowser
from pathlib import Path
from typing import Annotated

from typer import Argument

import attribution
from attribution_flows.cli import flags, remedy_flags, selection_flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.terminal import out, print_json, say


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
    source: Annotated[list[str] | None, flag("This whole source. Repeatable.", selection_flags.PANEL)] = None,
    skip_invalid: Annotated[bool, flag("Copy bad records as they are.", None, "--skip-invalid")] = False,
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Write the corpus with a run's causes dropped or changed, in its own formats. The input stays."""
    result = attribution.clean(
        run,
        output=output,
        remedy=remedy,
        replace=remedy_flags.substitutions(replace),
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
        return
    if result.diff:
        say(f"Kept all {result.kept:,} documents and changed {result.changed:,}, as shown in {result.diff}.")
    else:
        say(
            f"Kept {result.kept:,} documents and removed {result.removed:,}, listed in {result.removed_list}."
        )
    for file in result.by_file:
        done = f"changed {file.changed:,}" if result.diff else f"removed {file.removed:,}"
        say(f"{file.copy}: {done} of {file.kept + file.removed:,}")
    if result.companions:
        say(f"Other files copied, such as {result.companions[0].name}: {len(result.companions):,}.")
