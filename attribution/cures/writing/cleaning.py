"""A cleaned copy of a corpus, with a list of what was removed."""

import json
import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from attribution.core.errors import InputError
from attribution.core.files import new_folder
from attribution.core.frozen import Frozen
from attribution.corpus.document import Document
from attribution.cures.writing.corpus_copies import CopiedFile, copy_without
from attribution.cures.writing.destinations import Destination
from attribution.store.manifest import IndexSettings

logger = logging.getLogger(__name__)

CORPUS_FOLDER, REMOVED_FILE = "corpus", "removed.jsonl"


class Cleaning(Frozen):
    files: list[Path]
    removed_list: Path
    kept: int
    removed: int
    by_file: list[CopiedFile]
    companions: list[Path]
    """Files that were copied as they are, such as other splits and `dataset_info.json`."""


def write_cleaned(
    settings: IndexSettings,
    accused: set[str],
    sources: Sequence[str],
    output: Destination,
    spared: Collection[str] = (),
) -> Cleaning:
    """Writes the corpus without these content hashes and sources, and a list of what was left out."""
    unseen, destination = set(sources), output.path
    with new_folder(destination) as folder, (folder / REMOVED_FILE).open("w", encoding="utf-8") as listing:

        def is_removed(document: Document) -> bool:
            unseen.discard(document.source)
            is_chosen = document.content_hash in accused or document.source in sources
            if removed := is_chosen and document.content_hash not in spared:
                listing.write(json.dumps(_entry(document), ensure_ascii=False) + "\n")
            return removed

        removal = copy_without(settings, is_removed, folder / CORPUS_FOLDER, whole=True)
        if unseen:
            raise InputError(f"No document has the source {min(unseen)!r}. See the column documents.source.")
        output.check(folder)
    copies = [replace(file, copy=destination / file.copy.relative_to(folder)) for file in removal.copies]
    for file in (file for file in copies if not file.kept):
        logger.warning("%s is left with no documents. Some trainers refuse an empty file.", file.copy)
    return Cleaning(
        files=[file.copy for file in copies],
        removed_list=destination / REMOVED_FILE,
        kept=sum(file.kept for file in copies),
        removed=sum(file.removed for file in copies),
        by_file=copies,
        companions=[destination / file.relative_to(folder) for file in removal.companions],
    )


def _entry(document: Document) -> dict[str, object]:
    return {
        "doc_id": document.given_id,
        "content_hash": document.content_hash,
        "source": document.source,
        "file": document.file,
        "record": document.record,
        "text": document.text,
    }
