"""A cleaned copy of a corpus, with a list of what was removed and a diff of what was changed."""

import difflib
import json
import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from attribution.core.errors import InputError
from attribution.core.files import new_folder
from attribution.core.frozen import Frozen
from attribution.core.visible_text import make_visible
from attribution.corpus.document import Document
from attribution.cures.remedies.remedy import NOTHING_CHANGED, Remedy, RemedyName, Replacements, revised
from attribution.cures.writing.corpus_copies import CopiedFile, copy_changed
from attribution.cures.writing.destinations import Destination
from attribution.store.manifest import IndexSettings

logger = logging.getLogger(__name__)

CORPUS_FOLDER, REMOVED_FILE, DIFF_FILE = "corpus", "removed.jsonl", "changes.diff"


class Cleaning(Frozen):
    files: list[Path]
    removed_list: Path
    kept: int
    removed: int
    remedy: RemedyName
    changed: int
    """Of those kept."""
    diff: Path | None
    by_file: list[CopiedFile]
    companions: list[Path]
    """Files that were copied as they are, such as other splits and `dataset_info.json`."""


def write_cleaned(
    settings: IndexSettings,
    accused: set[str],
    sources: Sequence[str],
    output: Destination,
    remedy: Remedy,
    spared: Collection[str] = (),
) -> Cleaning:
    """Writes the corpus with the remedy applied to these content hashes and sources."""
    unseen, destination = set(sources), output.path
    diffs: list[str] = []
    with new_folder(destination) as folder, (folder / REMOVED_FILE).open("w", encoding="utf-8") as listing:

        def change(document: Document) -> Replacements | None:
            unseen.discard(document.source)
            is_chosen = document.content_hash in accused or document.source in sources
            if not is_chosen or document.content_hash in spared:
                return {}
            if (replacements := remedy.apply(document)) is None:
                listing.write(json.dumps(_entry(document), ensure_ascii=False) + "\n")
            else:
                diffs.append(_diff(document, revised(document, replacements)))
            return replacements

        written = copy_changed(settings, change, folder / CORPUS_FOLDER, whole=True)
        if unseen:
            raise InputError(f"No document has the source {min(unseen)!r}. See the column documents.source.")
        if diffs and not any(diffs):
            raise InputError(NOTHING_CHANGED)
        if diffs:
            (folder / DIFF_FILE).write_text("".join(diffs), "utf-8")
        output.check(folder)
    if untouched := diffs.count(""):
        logger.warning("Documents that were chosen, but that the remedy does not change: %d.", untouched)
    copies = [replace(file, copy=destination / file.copy.relative_to(folder)) for file in written.copies]
    for file in (file for file in copies if not file.kept):
        logger.warning("%s is left with no documents. Some trainers refuse an empty file.", file.copy)
    return Cleaning(
        files=[file.copy for file in copies],
        removed_list=destination / REMOVED_FILE,
        kept=sum(file.kept for file in copies),
        removed=sum(file.removed for file in copies),
        remedy=remedy.name,
        changed=sum(file.changed for file in copies),
        diff=destination / DIFF_FILE if diffs else None,
        by_file=copies,
        companions=[destination / file.relative_to(folder) for file in written.companions],
    )


def _diff(before: Document, after: Document) -> str:
    name = f"{before.file}, record {before.record}"
    lines = difflib.unified_diff(before.text.split("\n"), after.text.split("\n"), name, name, lineterm="")
    return "".join(f"{make_visible(line)}\n" for line in lines)


def _entry(document: Document) -> dict[str, object]:
    return {
        "doc_id": document.given_id,
        "content_hash": document.content_hash,
        "source": document.source,
        "file": document.file,
        "record": document.record,
        "text": document.text,
    }
