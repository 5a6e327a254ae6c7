"""Where a run's candidates lie in the corpus, so that a reader can open them."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from attribution.core.errors import InputError
from attribution.corpus.containers import ReadOptions, file_rows
from attribution.store.build import Build
from attribution.store.stamps import changed_inputs
from attribution.store.stored_run import StoredRun

CHARACTERS_READ = 50_000_000
"""Line numbers come from reading the files, and are not worth more than a few seconds of it."""


@dataclass(frozen=True)
class Place:
    file: str
    record: int
    line: int | None
    is_stale: bool
    """Whether the corpus has changed since it was indexed, so that the record may have moved."""


def find_places(run: StoredRun, contents: dict[str, str]) -> dict[str, Place]:
    """By id, given each id's content hash. The current build is asked first, since files move."""
    places: dict[str, Place] = {}
    for build_id in dict.fromkeys(filter(None, [run.home.current_build_id(), run.row["build_id"]])):
        missing = {doc_id: key for doc_id, key in contents.items() if doc_id not in places}
        with suppress(InputError):  # A damaged build costs the page its places, and nothing else.
            if missing and (build := Build.named(run.home, build_id)):
                places |= _places_in(build, missing)
    return places


def _places_in(build: Build, contents: dict[str, str]) -> dict[str, Place]:
    query = "SELECT doc_id, content_hash, file, record FROM documents WHERE doc_id IN (SELECT unnest(?))"
    rows = build.select(query, [list(contents)])
    found = {doc_id: (file, record) for doc_id, key, file, record in rows if contents[doc_id] == key}
    lines = _lines(found.values(), build.settings.reading)
    is_stale = any(source in build.settings.corpora for source in changed_inputs(build.manifest))
    return {doc_id: Place(*at, lines.get(at), is_stale) for doc_id, at in found.items()}


def _lines(places: Collection[tuple[str, int]], options: ReadOptions) -> dict[tuple[str, int], int]:
    wanted, lines, left = defaultdict(set), {}, CHARACTERS_READ
    for file, record in places:
        wanted[file].add(record)
    for file, records in wanted.items():
        with suppress(InputError):
            for record, row in enumerate(file_rows(Path(file), options) if Path(file).is_file() else (), 1):
                left -= len(row.raw)
                if row.line is None or left < 0 or not records:
                    break
                if record in records:
                    lines[file, record] = row.line
                    records.remove(record)
    return lines
