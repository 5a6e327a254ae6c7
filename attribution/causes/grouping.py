"""Documents sorted into groups by what their prompts have to do with their replies."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from attribution.causes.description import SharedValue, shared_values, summarise
from attribution.core.frozen import Frozen
from attribution.corpus.document import Parts
from attribution.models.embedder import Vectors
from attribution.ranking.evidence import Array
from attribution.ranking.settings import RankingSettings
from attribution.store.build import Build, StoredDocument

TYPICAL, SUPPORTING = 3, 3


class Related(Frozen):
    documents: int
    summary: str
    doc_ids: list[str]
    """Best first."""
    typical: list[str]


class Cause(Related):
    cause: int
    metadata: list[SharedValue]
    explanations: list[str]
    """Those nearest in meaning to its documents."""


def describe_group(
    documents: Sequence[StoredDocument], centrality: dict[str, float], background: Sequence[Parts]
) -> Related:
    """`centrality` says, by content hash, how like the rest of the group each document is."""
    central = sorted(documents, key=lambda document: -centrality[document.content_hash])
    distinct = {document.content_hash: document.doc_id for document in central}
    return Related(
        documents=len(documents),
        summary=summarise(documents, background),
        doc_ids=[document.doc_id for document in documents],
        typical=list(distinct.values())[:TYPICAL],
    )


def as_cause(
    number: int,
    group: Related,
    documents: Sequence[StoredDocument],
    meaning: Vectors,
    explanations: dict[str, Vectors],
    build: Build,
) -> Cause:
    nearest = sorted(explanations, key=lambda text: -explanations[text] @ meaning)[:SUPPORTING]
    return Cause(**dict(group), cause=number, metadata=shared_values(documents, build), explanations=nearest)


def cluster(similarities: Array, settings: RankingSettings) -> list[list[int]]:
    """Rows by group, in order of their first rows. It bisects spectrally while the halves are well apart."""
    count, least = len(similarities), settings.neighbours + 1
    if count < 2 * least:
        return [list(range(count))] if count else []
    edges = np.zeros((count, count))
    np.put_along_axis(edges, _nearest(similarities, settings.neighbours), 1, axis=1)
    edges += edges.T + 1e-2 / count  # Joined faintly, so that the second eigenvector is the only choice.
    scales = edges.sum(1) ** -0.5
    order = np.argsort(scales * np.linalg.eigh(scales[:, None] * edges * scales)[1][:, -2])
    apart = cohesion(similarities[np.ix_(order, order)], settings.neighbours)[least - 1 : count - least]
    if apart.max() < settings.least_separation:
        return [list(range(count))]
    halves = map(np.sort, np.split(order, [least + apart.argmax()]))
    return sorted(
        half[rows].tolist() for half in halves for rows in cluster(similarities[np.ix_(half, half)], settings)
    )


def cohesion(similarities: Array, neighbours: int) -> Array:
    """For each cut, the share of the upper side's edges to nearest neighbours that stay there, less chance.

    It is 1 for a group with no edge in or out, and 0 for a random one, or for everything.
    """
    count, ends = len(similarities), _nearest(similarities, neighbours)
    inside = np.bincount(np.maximum(np.arange(count)[:, None], ends).ravel(), minlength=count).cumsum()
    volume = (neighbours + np.bincount(ends.ravel(), minlength=count)).cumsum()
    chance = volume / volume[-1]
    return (2 * inside / volume - chance) / (1.01 - chance)


def _nearest(similarities: Array, count: int) -> NDArray[np.intp]:
    return np.argsort(np.diag(np.full(len(similarities), np.inf)) - similarities, axis=1)[:, :count]
