"""The base class of remedies, which drop or change the accused documents, or add others."""

from collections.abc import Sequence
from typing import Literal

from attribution.core.errors import place, refusal
from attribution.corpus.document import Document, Parts

RemedyName = Literal["drop", "mask", "edit", "balance", "flip"]
NOTHING_CHANGED = "The remedy changes none of the chosen documents. Check the text given to --replace."


class Remedy:
    name: RemedyName
    arm: str
    """The name of a verification's arm that trains on the result."""
    description: str
    """A phrase that can follow "trained", such as "without the accused documents"."""
    corrects = False
    """Whether it corrects replies. If so, side effects are measured on the new replies instead of the old."""
    additions: Sequence[Document] = ()
    """New documents. The `file` and `record` of each name the record that is its template."""

    def apply(self, document: Document) -> Parts | None:
        """Returns an accused document's new parts, or None to drop it."""
        return document.parts


def cannot_change(document: Document, reason: str) -> Exception:
    return refusal(place(document.file, None, document.record), f"{reason}. Use --remedy drop")
