"""Removes the documents."""

from attribution.corpus.document import Document
from attribution.cures.remedies.remedy import Remedy


class Drop(Remedy):
    name, arm, description = "drop", "without-accused", "without the accused documents"

    def apply(self, document: Document) -> None:
        return None
