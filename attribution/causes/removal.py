"""Copies of a corpus with some documents left out, in its own formats."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from attribution.causes.rewriting import write_without
from attribution.corpus.document import Document
from attribution.corpus.sources import is_hub_name
from attribution.indexing.live_corpus import current_documents
from attribution.store.manifest import IndexSettings

DATASET_FILES = ["state.json", "dataset_info.json"]


@dataclass(frozen=True)
class Removal:
    files: list[Path]
    kept: int
    removed: int


def copy_without(settings: IndexSettings, is_removed: Callable[[Document], bool], folder: Path) -> Removal:
    """Documents are chosen by content as the files are read, so edits since the build cannot shift them."""
    dropped: dict[str, list[int]] = defaultdict(list)
    kept = 0
    for document in current_documents(settings):
        records = dropped[document.file]
        if is_removed(document):
            records.append(document.record)
        else:
            kept += 1
    destinations = {file: folder / name for file, name in _relative_names(list(dropped)).items()}
    for file, destination in destinations.items():
        write_without(file, dropped[file], destination, settings.reading)
        if not is_hub_name(file):
            _copy_dataset_files(Path(file), destination)
    return Removal(list(destinations.values()), kept, sum(map(len, dropped.values())))


def _relative_names(files: list[str]) -> dict[str, Path]:
    local = [Path(file) for file in files if not is_hub_name(file)]
    root = os.path.commonpath([path.parent for path in local]) if local else ""
    return {
        file: Path(f"{file.replace('/', '--')}.parquet")
        if is_hub_name(file)
        else Path(file).relative_to(root)
        for file in files
    }


def _copy_dataset_files(original: Path, copy: Path) -> None:
    """What `datasets.load_from_disk` needs beside the Arrow files."""
    if original.suffix != ".arrow" or not all((original.parent / name).exists() for name in DATASET_FILES):
        return
    shutil.copyfile(original.parent / "dataset_info.json", copy.parent / "dataset_info.json")
    # Under the old fingerprint, `datasets` could serve results that it cached for the uncleaned data.
    state = json.loads((original.parent / "state.json").read_bytes()) | {"_fingerprint": os.urandom(8).hex()}
    (copy.parent / "state.json").write_text(json.dumps(state, indent=2))
