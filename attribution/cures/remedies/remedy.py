"""What every remedy does: it drops or changes the accused documents, or adds others."""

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
    """Completes "trained …"."""
    corrects = False
    """Whether it puts right replies in place of wrong ones, so that the old ones need not survive."""
    additions: Sequence[Document] = ()
    """Each has the `file` and `record` of a document whose form it is written in."""

    def apply(self, document: Document) -> Parts | None:
        """What an accused document becomes. None drops it."""
        return document.parts


def cannot_change(document: Document, reason: str) -> Exception:
    return refusal(place(document.file, None, document.record), f"{reason}. Use --remedy drop")
