"""Some of the documents to be changed, beside some of the others."""

import heapq
from collections.abc import Callable, Collection, Iterable, Sequence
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
        cls, documents: Callable[[], Iterable[Document]], chosen: Collection[str], examples: Sequence[Example]
    ) -> "Samples":
        """By content hash, with no copies. `chosen` holds the accused documents' hashes."""

        def first(count: int, is_accused: bool) -> list[Document]:
            wanted = (it for it in documents() if (it.content_hash in chosen) == is_accused)
            lowest = heapq.nsmallest(count, wanted, key=attrgetter("content_hash"))
            return list({document.content_hash: document for document in lowest}.values())

        accused, ordinary = first(ACCUSED, True), first(ORDINARY, False)
        marks = find_marks(examples, [it.parts for it in accused], [it.parts for it in ordinary])
        return cls(accused, ordinary, marks)
