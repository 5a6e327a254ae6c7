"""Checks the output folder for a copy of a corpus."""

import glob
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from attribution.core.errors import InputError
from attribution.core.files import refuse_taken
from attribution.corpus.sources import is_hub_name, source_files
from attribution.store.home import Home
from attribution.store.manifest import IndexSettings, current_manifest
from attribution.store.stamps import muted_sources


class Destination:
    """A new output folder, outside the corpus so that the next build does not read it as data."""

    def __init__(self, path: Path, settings: IndexSettings, home: Home) -> None:
        """Refuses if the folder is taken, or lies in the run's corpus or the home's current corpus."""
        current = current_manifest(home)
        named = dict.fromkeys([*settings.corpora, *(current.settings.corpora if current else ())])
        self.path, self._sources = path, [source for source in named if not is_hub_name(source)]
        self._split = settings.reading.split
        self._refuse([path.resolve()])
        refuse_taken(path)

    def check(self, draft: Path) -> None:
        """Refuses if a corpus's pattern would match any file of `draft` once it is moved into place."""
        self._refuse([self.path.resolve() / file.relative_to(draft) for file in draft.rglob("*")])

    def _refuse(self, paths: list[Path]) -> None:
        for source in self._sources:
            patterns = self._patterns(source)
            if any(_matches(pattern, path.parts) for pattern in patterns for path in paths):
                raise InputError(
                    f"{self.path} lies in the corpus {source}, so the next build would read it too. "
                    "Give --output a folder outside it."
                )

    def _patterns(self, source: str) -> set[tuple[str, ...]]:
        path = Path(source)
        if glob.has_magic(source) and not path.exists():
            fixed = list(takewhile(lambda part: not glob.has_magic(part), path.parts))
            return {(*_literal(Path(*fixed)), *path.parts[len(fixed) :])}
        files: Iterable[Path] = []
        with suppress(InputError), muted_sources():
            files = source_files(source, self._split)
        # A folder's links lead to other folders, which are read as well.
        inner = {folder for file in files for folder in file.parents if folder.is_relative_to(path)}
        return {_literal(folder) for folder in {path, *inner}}


def _literal(path: Path) -> tuple[str, ...]:
    return tuple(map(glob.escape, path.resolve().parts))


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether the pattern matches the path or a folder above it, since a folder is read whole."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(pattern[1:], parts) or _matches(pattern, parts[1:])
    return fnmatchcase(parts[0], pattern[0]) and _matches(pattern[1:], parts[1:])
