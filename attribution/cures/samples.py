"""Samples of the accused and of the ordinary documents, and the marks that tell them apart."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from attribution.causes.marks import Mark, find_marks
from attribution.corpus.document import Document
from attribution.corpus.report import Example

ACCUSED, ORDINARY = 60, 200


@dataclass(frozen=True)
class Samples:
    accused: list[Document]
    ordinary: list[Document]
    marks: list[Mark]
    """What the accused share with the report's examples, best first."""

    @classmethod
    def draw(
        cls,
        documents: Callable[[], Iterable[Document]],
        is_chosen: Callable[[Document], bool],
        examples: Sequence[Example],
    ) -> "Samples":
        """Samples the distinct documents with the lowest content hashes from each group."""

        def first(count: int, is_accused: bool) -> list[Document]:
            wanted = distinct(it for it in documents() if is_chosen(it) == is_accused)
            return heapq.nsmallest(count, wanted, key=attrgetter("content_hash"))

        accused, ordinary = first(ACCUSED, True), first(ORDINARY, False)
        marks = find_marks(examples, [it.parts for it in accused], [it.parts for it in ordinary], shapes=True)
        return cls(accused, ordinary, marks)


def distinct(documents: Iterable[Document]) -> Iterator[Document]:
    """Yields the first document with each content hash."""
    seen: set[str] = set()
    for document in documents:
        if document.content_hash not in seen:
            seen.add(document.content_hash)
            yield document
