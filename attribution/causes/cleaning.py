"""A cleaned copy of a corpus, with a list of what was removed."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

from attribution.causes.removal import copy_without
from attribution.core.errors import InputError
from attribution.core.frozen import Frozen
from attribution.corpus.document import Document
from attribution.store.files import new_folder
from attribution.store.manifest import IndexSettings

logger = logging.getLogger(__name__)

CORPUS_FOLDER, REMOVED_FILE = "corpus", "removed.jsonl"


class Cleaning(Frozen):
    files: list[Path]
    removed_list: Path
    kept: int
    removed: int


def write_cleaned(
    settings: IndexSettings, accused: set[str], sources: Sequence[str], destination: Path
) -> Cleaning:
    """Writes the corpus without these content hashes and sources, and a list of what was left out."""
    unseen, unfound = set(sources), set(accused)
    with new_folder(destination) as folder, (folder / REMOVED_FILE).open("w", encoding="utf-8") as listing:

        def is_removed(document: Document) -> bool:
            unseen.discard(document.source)
            unfound.discard(document.content_hash)
            if removed := document.content_hash in accused or document.source in sources:
                listing.write(json.dumps(_entry(document), ensure_ascii=False) + "\n")
            return removed

        removal = copy_without(settings, is_removed, folder / CORPUS_FOLDER)
        if unseen:
            raise InputError(f"No document has the source {min(unseen)!r}. See the column documents.source.")
    if unfound:
        logger.warning("Accused documents that have been edited or deleted since the run: %d.", len(unfound))
    files = [destination / path.relative_to(folder) for path in removal.files]
    return Cleaning(
        files=files, removed_list=destination / REMOVED_FILE, kept=removal.kept, removed=removal.removed
    )


def _entry(document: Document) -> dict[str, object]:
    return {
        "doc_id": document.given_id,
        "source": document.source,
        "file": document.file,
        "record": document.record,
        "text": document.text,
    }
