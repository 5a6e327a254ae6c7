"""A run's corpus without its causes."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

from attribution.causes.removal import copy_without
from attribution.core.errors import InputError
from attribution.corpus.document import Document, Frozen
from attribution.indexing.options import Source
from attribution.store.files import new_folder
from attribution.store.home import HomeLike
from attribution.store.stored_run import LATEST, StoredRun
from attribution.store.tables.of_runs import CANDIDATES

logger = logging.getLogger(__name__)

CORPUS_FOLDER, REMOVED_FILE = "corpus", "removed.jsonl"


class Cleaning(Frozen):
    files: list[Path]
    removed_list: Path
    kept: int
    removed: int


def clean(
    run: str = LATEST,
    *,
    output: Source | None = None,
    causes: Sequence[int] = (),
    sources: Sequence[str] = (),
    home: HomeLike = None,
) -> Cleaning:
    """Writes the corpus to a new folder without these causes and sources; by default, without any cause."""
    stored = StoredRun.named(run, home)
    accused = stored.accused(causes) if causes or not sources else set()
    if not causes and not sources:
        accused |= {row["content_hash"] for row in stored.rows(CANDIDATES) if row["stance"] == "upcoming"}
    if not accused and not sources:
        raise InputError(f"Run {stored.run_id} accuses no document. Name what to remove with --source.")
    destination = Path(output or f"cleaned-{stored.run_id}").expanduser().absolute()
    if inside := [
        c for c in stored.settings.corpora if destination.resolve().is_relative_to(Path(c).resolve())
    ]:
        raise InputError(f"{destination} lies in the corpus {inside[0]}. Give --output a folder outside it.")
    unseen, unfound = set(sources), set(accused)
    with new_folder(destination) as folder, (folder / REMOVED_FILE).open("w", encoding="utf-8") as listing:

        def is_removed(document: Document) -> bool:
            unseen.discard(document.source)
            unfound.discard(document.content_hash)
            if removed := document.content_hash in accused or document.source in sources:
                listing.write(json.dumps(_entry(document), ensure_ascii=False) + "\n")
            return removed

        removal = copy_without(stored.settings, is_removed, folder / CORPUS_FOLDER)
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
