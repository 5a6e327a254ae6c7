"""A cleaned copy of a corpus, with lists of what was removed and added, and a diff of the changes."""

import difflib
import json
import logging
from dataclasses import replace
from pathlib import Path

from attribution.core.errors import InputError
from attribution.core.files import new_folder
from attribution.core.frozen import Frozen
from attribution.core.visible_text import make_visible
from attribution.corpus.document import Document, Parts
from attribution.cures.complaint import Complaint
from attribution.cures.remedies.remedy import NOTHING_CHANGED, Remedy, RemedyName
from attribution.cures.writing.corpus_copies import CopiedFile, copy_changed
from attribution.cures.writing.destinations import Destination

logger = logging.getLogger(__name__)

CORPUS_FOLDER, DIFF_FILE = "corpus", "changes.diff"
REMOVED_FILE, ADDED_FILE = "removed.jsonl", "added.jsonl"


class Cleaning(Frozen):
    files: list[Path]
    removed_list: Path
    kept: int
    removed: int
    remedy: RemedyName
    changed: int
    """How many of the kept documents were changed."""
    added: int
    diff: Path | None
    by_file: list[CopiedFile]
    companions: list[Path]
    """Files that were copied as they are, such as other splits and `dataset_info.json`."""


def write_cleaned(complaint: Complaint, remedy: Remedy, output: Destination) -> Cleaning:
    """Writes the corpus with the remedy applied to the accused."""
    unseen, destination = set(complaint.sources), output.path
    diffs, untouched = list[str](), list[str]()
    with new_folder(destination) as folder, (folder / REMOVED_FILE).open("w", encoding="utf-8") as listing:

        def change(document: Document) -> Parts | None:
            unseen.discard(document.source)
            if not complaint.is_accused(document):
                return document.parts
            if (parts := remedy.apply(document)) is None:
                listing.write(_line(_place(document) | {"text": document.text}))
            elif parts != document.parts:
                after = replace(document, parts=parts)
                diffs.append(
                    _diff(f"{document.file}, record {document.record}", _shown(document), _shown(after))
                )
            else:
                untouched.append(document.given_id)
            return parts

        written = copy_changed(
            complaint.settings, change, folder / CORPUS_FOLDER, remedy.additions, whole=True
        )
        if unseen:
            raise InputError(f"No document has the source {min(unseen)!r}. See the column documents.source.")
        if untouched and not (diffs or remedy.additions or listing.tell()):
            raise InputError(NOTHING_CHANGED)
        diffs += [_diff(f"{it.file}, added", [], _shown(it)) for it in remedy.additions]
        added = [
            _line({"content_hash": it.content_hash, "file": it.file, "text": it.text})
            for it in remedy.additions
        ]
        for name, lines in [(DIFF_FILE, diffs), (ADDED_FILE, added)]:
            if lines:
                (folder / name).write_text("".join(lines), "utf-8")
        output.check(folder)
    if untouched and not remedy.additions:
        logger.warning("Documents that were chosen, but that the remedy does not change: %d.", len(untouched))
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
        added=len(remedy.additions),
        diff=destination / DIFF_FILE if diffs else None,
        by_file=copies,
        companions=[destination / file.relative_to(folder) for file in written.companions],
    )


def _shown(document: Document) -> list[str]:
    """Returns a document's lines for the diff, with a note for each masked turn."""
    messages = getattr(document.parts[0].body, "messages", ())
    masked = [f"(turn {place} has weight 0)" for place, it in enumerate(messages, 1) if not it.trained]
    return document.text.split("\n") + masked


def _diff(name: str, before: list[str], after: list[str]) -> str:
    lines = difflib.unified_diff(before, after, name, name, lineterm="")
    return "".join(f"{make_visible(line)}\n" for line in lines)


def _line(entry: dict[str, object]) -> str:
    return json.dumps(entry, ensure_ascii=False) + "\n"


def _place(document: Document) -> dict[str, object]:
    return {
        "doc_id": document.given_id,
        "content_hash": document.content_hash,
        "source": document.source,
        "file": document.file,
        "record": document.record,
    }
