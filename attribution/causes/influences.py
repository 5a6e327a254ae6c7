"""Each source's mean gradient score, for users who would rather change the data mixture."""

from collections import defaultdict

from attribution.core import intervals
from attribution.core.frozen import Frozen
from attribution.retrieval.screening import Screener
from attribution.store.build import Build

MAX_SOURCES = 40
SAMPLE_IF_SKETCHED = 400
SAMPLE_OTHERWISE = 4
"""Documents sampled per source, beside the reference documents, which are random too and already sketched."""


class Influence(Frozen):
    source: str
    documents: int
    sampled: int
    mean: float
    low: float | None
    high: float | None


def measure_influences(build: Build, screener: Screener) -> list[Influence]:
    """Estimates the largest sources' influences. Samples by lowest content hash: the shortlist is biased."""
    rows = build.select(
        """WITH largest AS (
            SELECT source, count(*) AS size FROM documents WHERE trained_on GROUP BY source
            ORDER BY size DESC, source LIMIT ?
        )
        SELECT source, size, content_hash FROM documents JOIN largest USING (source) WHERE trained_on
        QUALIFY row_number() OVER (PARTITION BY source ORDER BY content_hash) <= ?
            OR list_contains(?, content_hash)""",
        [
            MAX_SOURCES,
            SAMPLE_IF_SKETCHED if build.settings.sketch else SAMPLE_OTHERWISE,
            build.reference_keys,
        ],
    )
    screenings = screener.screen(sorted({key for *_, key in rows}))
    samples = defaultdict(list)
    for source, size, key in sorted(rows):
        samples[source, size].append(screenings[key].gradient)
    influences = []
    for (source, size), scores in samples.items():
        mean = intervals.mean(scores)
        influences.append(
            Influence(
                source=source,
                documents=size,
                sampled=len(scores),
                mean=mean.value,
                low=mean.low,
                high=mean.high,
            )
        )
    return sorted(influences, key=lambda influence: -influence.mean)
