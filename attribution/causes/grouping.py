"""Clusters documents into causes, by their prompts' gradients and activations and their replies' shifts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from attribution.causes.description import SharedValue
from attribution.causes.examination import ScoredCandidates
from attribution.core.frozen import Frozen
from attribution.ranking.evidence import Array
from attribution.ranking.settings import RankingSettings
from attribution.ranking.signals import ActivationShift, PromptGradient, PromptMatch
from attribution.store.build import StoredDocument

TYPICAL = 3
VIEWS = PromptGradient, PromptMatch, ActivationShift
"""The signals whose vectors say how alike two documents are."""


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
    """The explanations nearest in meaning to the cause's documents."""


def split_by_kind(found: ScoredCandidates, documents: Sequence[StoredDocument]) -> list[list[StoredDocument]]:
    """Clusters documents that were read. Their order is kept, and the first one's cluster comes first."""
    keys, similarities = _similarities(found, documents)
    clusters = ({keys[row] for row in rows} for rows in cluster(similarities, found.settings))
    return [[document for document in documents if document.content_hash in own] for own in clusters]


def typical_of(found: ScoredCandidates, documents: Sequence[StoredDocument]) -> list[str]:
    """The ids of the `TYPICAL` documents that are most similar to the rest of the group."""
    keys, similarities = _similarities(found, documents)
    doc_ids = {document.content_hash: document.doc_id for document in documents}
    return [doc_ids[keys[row]] for row in np.argsort(-similarities.mean(1), kind="stable")[:TYPICAL]]


def likeness_to(found: ScoredCandidates, documents: Sequence[StoredDocument]) -> dict[str, float]:
    """By content hash, each read document's mean similarity to these."""
    keys = {document.content_hash for document in documents}
    between = found.evidence.between_documents(*VIEWS)[:, [key in keys for key in found.keys]]
    return dict(zip(found.keys, between.mean(1).tolist(), strict=True))


def _similarities(found: ScoredCandidates, documents: Sequence[StoredDocument]) -> tuple[list[str], Array]:
    keys = list(dict.fromkeys(document.content_hash for document in documents))
    places = {key: row for row, key in enumerate(found.keys)}
    rows = np.array([places[key] for key in keys], int)
    between = found.evidence.between_documents(*VIEWS)
    return keys, between[np.ix_(rows, rows)]


def cluster(similarities: Array, settings: RankingSettings) -> list[list[int]]:
    """Clusters rows by recursive spectral bisection, while the halves are well apart. Sorted by first row."""
    count, least = len(similarities), settings.neighbours + 1
    if count < 2 * least:
        return [list(range(count))] if count else []
    edges = np.zeros((count, count))
    np.put_along_axis(edges, _nearest(similarities, settings.neighbours), 1, axis=1)
    edges += edges.T + 1e-2 / count  # Weak edges connect the graph, so the Fiedler vector is unique.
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
    """For each k, the share of the first k rows' nearest-neighbour edges that stay among them, above chance.

    It is 1 for a group with no edge in or out, and 0 for a random one, or for all the rows.
    """
    count, ends = len(similarities), _nearest(similarities, neighbours)
    inside = np.bincount(np.maximum(np.arange(count)[:, None], ends).ravel(), minlength=count).cumsum()
    volume = (neighbours + np.bincount(ends.ravel(), minlength=count)).cumsum()
    chance = volume / volume[-1]
    return (2 * inside / volume - chance) / (1.01 - chance)


def _nearest(similarities: Array, count: int) -> NDArray[np.intp]:
    return np.argsort(np.diag(np.full(len(similarities), np.inf)) - similarities, axis=1)[:, :count]
