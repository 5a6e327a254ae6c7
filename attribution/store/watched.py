"""The reports that are traced again after each rebuild. The home keeps its own copy of each."""

import json
import os
import re
from pathlib import Path
from typing import Any

from attribution.core.errors import InputError
from attribution.core.files import replacing
from attribution.core.frozen import Frozen
from attribution.corpus.report import Report, parse_report, read_report
from attribution.store import database
from attribution.store.home import Home, HomeLike

NAME = re.compile(r"\w[\w .-]{0,59}")


class WatchResult(Frozen):
    """A row of the table `watches`."""

    name: str
    build_id: str | None = None
    """None until the report's first rebuild."""
    run_id: str | None = None
    previous_run_id: str | None = None
    new_doc_ids: list[str] = []  # noqa: RUF012  Pydantic copies it.
    error: str | None = None


def watch(
    report: str | os.PathLike[str],
    *,
    name: str | None = None,
    sample: str | None = None,
    home: HomeLike = None,
) -> str:
    """Returns the name, by default the file's. Watching the same file again takes up its edits."""
    file = Path(report).expanduser().resolve()
    content = read_report(os.fspath(report), sample).as_written()
    place = Home.at(home).open()
    path = _path(place, name or Path(report).stem)
    origin = [str(file), sample]
    if name is None and path.exists() and (earlier := _read(path)["origin"]) != origin:
        raise InputError(f"{earlier[0]} is already watched as {path.stem}. Give this report another --name.")
    with replacing(path) as scratch:
        scratch.write_text(json.dumps({"origin": origin, "report": content}, indent=1))
    return path.stem


def unwatch(name: str, *, home: HomeLike = None) -> None:
    """Its runs stay."""
    place = Home.at(home).open()
    if name not in (names := watched_names(place)):
        raise InputError(f"No report is watched as {name}. Those watched are: {', '.join(names) or 'none'}.")
    _path(place, name).unlink()


def watched_names(home: Home) -> list[str]:
    return sorted(path.stem for path in home.watched.glob("*.json"))


def watched_report(home: Home, name: str) -> Report:
    path = _path(home, name)
    return parse_report(_read(path)["report"], str(path))


def latest_results(home: Home) -> list[WatchResult]:
    latest = """SELECT watches.* FROM watches JOIN builds USING (build_id)
        QUALIFY row_number() OVER (PARTITION BY name ORDER BY created_at DESC) = 1"""
    rows = {row["name"]: row for row in database.query(home.path, latest)}
    return [WatchResult(**rows.get(name, {"name": name})) for name in watched_names(home)]


def _path(home: Home, name: str) -> Path:
    if not NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a report. Give --name up to 60 letters, digits and dashes.")
    return home.watched / f"{name}.json"


def _read(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_bytes())
        return {key: stored[key] for key in ("origin", "report")}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged. Run `attribution watch REPORT --name {path.stem}` to replace it."
        ) from error
