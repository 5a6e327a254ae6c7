"""Accused documents, sorted into causes."""

from collections.abc import Sequence

import numpy as np

from attribution.causes.description import SharedValue, shared_values, summarise
from attribution.core.frozen import Frozen
from attribution.corpus.document import Parts
from attribution.models.embedder import Vectors
from attribution.store.build import Build, StoredDocument

LEAST_SIMILARITY = 0.2
"""Groups less alike than this are separate causes."""
SMALLEST_CAUSE = 3
TYPICAL, SUPPORTING = 3, 3


class Cause(Frozen):
    cause: int
    documents: int
    summary: str
    doc_ids: list[str]
    """Best first."""
    typical: list[str]
    metadata: list[SharedValue]
    explanations: list[str]
    """Those nearest in meaning to its documents."""


def group_causes(
    accused: Sequence[StoredDocument],
    passages: Vectors,
    situations: Vectors,
    explanations: dict[str, Vectors],
    build: Build,
    background: Sequence[Parts],
) -> list[Cause]:
    """`passages` and `situations` have a unit row for each document: what it says, and where it taught."""
    vectors = np.hstack([passages, situations]) / 2**0.5
    causes = []
    for number, rows in enumerate(cluster(vectors), 1):
        group = [accused[row] for row in rows]
        central = np.argsort(-vectors[rows] @ vectors[rows].mean(0), kind="stable")
        distinct = {group[row].content_hash: group[row].doc_id for row in central}
        meaning = passages[rows].mean(0)
        causes.append(
            Cause(
                cause=number,
                documents=len(group),
                summary=summarise(group, background),
                doc_ids=[document.doc_id for document in group],
                typical=list(distinct.values())[:TYPICAL],
                metadata=shared_values(group, build),
                explanations=sorted(explanations, key=lambda text: -explanations[text] @ meaning)[
                    :SUPPORTING
                ],
            )
        )
    return causes


def cluster(vectors: Vectors) -> list[list[int]]:
    """Rows by group, in order of their first rows. Strays join the nearest group."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import pdist

    distinct, places = np.unique(vectors, axis=0, return_inverse=True)
    if len(distinct) < 2 * SMALLEST_CAUSE:
        return [list(range(len(vectors)))]
    labels = fcluster(linkage(pdist(distinct, "cosine"), "average"), 1 - LEAST_SIMILARITY, "distance")
    large = [label for label in np.unique(labels) if (labels == label).sum() >= SMALLEST_CAUSE] or [labels[0]]
    nearest = np.take(
        large, (distinct @ np.stack([distinct[labels == label].mean(0) for label in large]).T).argmax(1)
    )
    owners = np.where(np.isin(labels, large), labels, nearest)[places]
    return [np.flatnonzero(owners == label).tolist() for label in dict.fromkeys(owners)]
