"""Removes the documents."""

from attribution.corpus.document import Document
from attribution.cures.remedies.remedy import RemedyName


class Drop:
    name: RemedyName = "drop"
    arm, description = "without-accused", "without the accused documents"

    def apply(self, document: Document) -> None:
        return None
