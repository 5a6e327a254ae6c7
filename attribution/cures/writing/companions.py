"""What a trainer needs beside a corpus: other splits, media, and LLaMA-Factory's list of data sets."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from attribution.corpus.sources import is_hub_name
from attribution.store.home import MARKER_FILE

REGISTRY_FILE = "dataset_info.json"


class Companions:
    def __init__(self, sources: Sequence[str], files: Sequence[str]) -> None:
        """`sources` name the corpora, and `files` are the files that their documents were read from."""
        self._read = [Path(file) for file in files if not is_hub_name(file)]
        named = [Path(source) for source in sources if not is_hub_name(source)]
        self._folders = [path for path in named if path.is_dir()]
        above = sorted({folder for file in self._read for folder in file.parents})
        self._registries = [it / REGISTRY_FILE for it in above if self._lists_corpus(it / REGISTRY_FILE)]
        places = [*self._folders, *(path.parent for path in [*self._read, *self._registries])]
        self.root = Path(os.path.commonpath(places)) if places else Path()
        """The common ancestor of the originals. Paths in the copy are relative to it."""

    def copy_to(self, folder: Path) -> list[Path]:
        """Copies each companion file that `folder` lacks, unchanged, and returns the copies' paths."""
        listed = [path for registry in self._registries for path in _listed(registry).values()]
        wanted = [*self._folders, *self._registries, *(it for it in listed if it.is_relative_to(self.root))]
        copies, read = [], {file.resolve() for file in self._read}
        for file in [file for path in wanted for file in _files_at(path)]:
            copy = folder / file.relative_to(self.root)
            # Another name for a file of the corpus would bring the removed documents back.
            if not copy.exists() and file.resolve() not in read:
                copy.parent.mkdir(parents=True, exist_ok=True)
                copies.append(shutil.copyfile(file, copy))
        for registry in self._registries:
            self._point_at_copies(registry, folder / registry.relative_to(self.root))
        return copies

    def _lists_corpus(self, registry: Path) -> bool:
        return any(file.is_relative_to(path) for path in _listed(registry).values() for file in self._read)

    def _point_at_copies(self, registry: Path, copy: Path) -> None:
        """Fixes the copied registry's paths: relative for files that were copied, and absolute for others.

        Otherwise an absolute path would lead to the uncleaned file, and a relative one to nothing.
        """
        entries = _entries(registry)
        for name, path in _listed(registry).items():
            is_copied = path.is_relative_to(self.root)
            if Path(entries[name]["file_name"]).is_absolute() == is_copied:
                entries[name]["file_name"] = (
                    os.path.relpath(path, registry.parent) if is_copied else str(path)
                )
        if entries != _entries(registry):
            copy.write_text(json.dumps(entries, indent=2, ensure_ascii=False), "utf-8")


def _entries(registry: Path) -> dict[str, Any]:
    try:
        entries = json.loads(registry.read_bytes())
    except (OSError, ValueError):
        return {}
    return entries if isinstance(entries, dict) else {}


def _listed(registry: Path) -> dict[str, Path]:
    """Returns each registered data set's path. Empty for the `datasets` library's own dataset_info.json."""
    return {
        name: Path(os.path.normpath(registry.parent / entry["file_name"]))
        for name, entry in _entries(registry).items()
        if isinstance(entry, dict) and isinstance(entry.get("file_name"), str)
    }


def _files_at(path: Path) -> Iterator[Path]:
    """Yields the files at a path, except hidden files, homes and caches, which can hold removed documents."""
    if path.is_file():
        yield path
    elif path.is_dir() and not (path / MARKER_FILE).exists():
        for entry in sorted(path.iterdir()):
            is_loop = entry.is_dir() and path.resolve().is_relative_to(entry.resolve())
            if not (entry.name.startswith(".") or entry.match("cache-*.arrow") or is_loop):
                yield from _files_at(entry)
