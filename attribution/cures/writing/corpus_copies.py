"""Copies of a corpus with some documents dropped, changed or added, in its own formats."""

import json
import logging
import os
import shutil
from bisect import bisect
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from attribution.core.errors import InputError
from attribution.corpus.document import Document, Parts
from attribution.corpus.sources import is_hub_name, source_files
from attribution.cures.remedies.remedy import cannot_change
from attribution.cures.writing.companions import Companions
from attribution.cures.writing.file_copies import Additions, Changes, write_changed
from attribution.indexing.live_corpus import current_documents
from attribution.store.build import Build
from attribution.store.manifest import IndexSettings, Manifest, kept_manifests
from attribution.store.stored_run import StoredRun

logger = logging.getLogger(__name__)

DATASET_FILES = ["state.json", "dataset_info.json"]


@dataclass(frozen=True)
class CopiedFile:
    original: str
    copy: Path
    kept: int
    removed: int
    changed: int
    """How many of the kept documents were changed."""
    added: int


@dataclass(frozen=True)
class CorpusCopy:
    copies: list[CopiedFile]
    companions: list[Path]

    @property
    def files(self) -> list[Path]:
        return [file.copy for file in self.copies]


def corpus_settings(run: StoredRun, skip_invalid: bool = False) -> IndexSettings:
    """Returns the run's settings. If its corpus has gone, they name the corpus indexed since."""
    settings, latest = run.settings, (_latest_manifest(run) or run).settings
    if missing := [source for source in settings.corpora if not _exists(source, settings)]:
        if latest.corpora == settings.corpora:
            raise InputError(
                f"The corpus {missing[0]} is gone. Put it back, or run `attribution index` on its new place."
            )
        logger.warning("%s is gone, so the corpus is now %s.", missing[0], ", ".join(latest.corpora))
        settings = settings.model_copy(update={"corpora": latest.corpora, "reading": latest.reading})
    if skip_invalid or (latest.corpora == settings.corpora and latest.reading.skip_invalid):
        reading = settings.reading.model_copy(update={"skip_invalid": True})
        settings = settings.model_copy(update={"reading": reading})
    return settings


def copy_changed(
    settings: IndexSettings,
    change: Callable[[Document], Parts | None],
    folder: Path,
    additions: Sequence[Document] = (),
    whole: bool = False,
) -> CorpusCopy:
    """Copies the corpus into `folder`, with `change` applied to each document.

    Documents are chosen by content as the files are read, so edits since the build cannot shift them.
    `change` returns None to drop a document. `additions` go at the ends of their files.
    `whole` also copies the files that lie with the corpus and were not read, such as its other splits.
    """
    changes: dict[str, dict[int, Parts | None]] = defaultdict(dict)
    expected: dict[str, list[Document]] = defaultdict(list)
    kept: Counter[str] = Counter()
    last: dict[str, int] = {}
    for document in current_documents(settings):
        own, last[document.file] = changes[document.file], document.record
        if (parts := change(document)) != document.parts:
            own[document.record] = parts
            expected[document.file] += [replace(document, parts=parts)] if parts else []
        kept[document.file] += parts is not None
    companions = Companions(settings.corpora, list(changes)) if whole else None
    names = _relative_names(list(changes), companions.root if companions else None)
    destinations = {file: folder / name for file, name in names.items()}
    copies = []
    for file, destination in destinations.items():
        added = Additions([it for it in additions if it.file == file], last[file])
        write_changed(file, changes[file], destination, settings.reading, added)
        _read_back(settings, destination, changes[file], expected[file], added.documents)
        if not is_hub_name(file):
            _copy_dataset_files(Path(file), destination)
        changed = len(expected[file])
        copies.append(
            CopiedFile(
                file, destination, kept[file], len(changes[file]) - changed, changed, len(added.documents)
            )
        )
    return CorpusCopy(copies, companions.copy_to(folder) if companions else [])


def latest_build(run: StoredRun, settings: IndexSettings) -> Build | None:
    """Returns the latest kept build of the corpus in `settings`, preferring the current build."""
    current = run.home.current_build_id()
    alike = [it for it in kept_manifests(run.home) if _reads_alike(it.settings, settings)]
    chosen = min(alike, key=lambda manifest: manifest.build_id != current, default=None)
    return Build.named(run.home, chosen.build_id) if chosen else None


def _read_back(
    settings: IndexSettings, copy: Path, changes: Changes, expected: list[Document], added: Sequence[Document]
) -> None:
    """Refuses a copy in which a changed or added document does not read as it should."""
    if not expected and not added:
        return
    dropped = sorted(record for record, change in changes.items() if change is None)
    wanted = {document.record - bisect(dropped, document.record): document for document in expected}
    reading = settings.reading.model_copy(update={"revision": None, "subset": None, "skip_invalid": True})
    tail: deque[Parts] = deque(maxlen=len(added))
    for written in current_documents(
        settings.model_copy(update={"corpora": (str(copy),), "reading": reading})
    ):
        tail.append(written.parts)
        if (it := wanted.get(written.record)) and (it.parts, it.own_id) == (written.parts, written.own_id):
            del wanted[written.record]
    for document in [*wanted.values(), *(it for it in added if it.parts not in tail)]:
        raise cannot_change(document, "a turn to be changed is not one piece of text, or one item of a list")


def _reads_alike(one: IndexSettings, other: IndexSettings) -> bool:
    readings = [it.reading.model_dump(exclude={"skip_invalid"}) for it in (one, other)]
    return one.corpora == other.corpora and readings[0] == readings[1]


def _latest_manifest(run: StoredRun) -> Manifest | None:
    """Returns the newest manifest of the run's stage. A home may hold other stages, with other corpora."""
    kept = kept_manifests(run.home)
    tuned = next((it.tuned for it in kept if it.build_id == run.row["build_id"]), None)
    same = (it for it in kept if it.tuned == tuned or it.settings.model.model == run.settings.model.model)
    return next(same, None)


def _exists(source: str, settings: IndexSettings) -> bool:
    try:
        return is_hub_name(source) or bool(source_files(source, settings.reading.split))
    except InputError:
        return False


def _relative_names(files: list[str], root: Path | None) -> dict[str, Path]:
    local = [Path(file) for file in files if not is_hub_name(file)]
    root = root or Path(os.path.commonpath([path.parent for path in local]) if local else "")
    return {
        file: Path(f"{file.replace('/', '--')}.parquet")
        if is_hub_name(file)
        else Path(file).relative_to(root)
        for file in files
    }


def _copy_dataset_files(original: Path, copy: Path) -> None:
    """Copies the metadata that `datasets.load_from_disk` needs beside the Arrow files."""
    if original.suffix != ".arrow" or not all((original.parent / name).exists() for name in DATASET_FILES):
        return
    shutil.copyfile(original.parent / "dataset_info.json", copy.parent / "dataset_info.json")
    # Under the old fingerprint, `datasets` could serve results that it cached for the uncleaned data.
    state = json.loads((original.parent / "state.json").read_bytes()) | {"_fingerprint": os.urandom(8).hex()}
    (copy.parent / "state.json").write_text(json.dumps(state, indent=2))
