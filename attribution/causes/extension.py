"""The documents with a cause's mark that were never read. Reading a sample tells how many are part of it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from attribution.behaviour.traits import Trait
from attribution.behaviour.trigger import Trigger
from attribution.causes.marks import has_trait
from attribution.corpus.document import parts_from_json
from attribution.ranking.settings import RankingSettings
from attribution.store.build import Build, StoredDocument


@dataclass(frozen=True)
class Extension:
    """The content hashes of unread documents with the mark, in hash order, which is effectively random."""

    sample: list[str] = field(default_factory=list)
    """The documents to read. They decide whether `rest` is accused."""
    rest: list[str] = field(default_factory=list)
    unscanned: float = 0.0
    """How many more would be expected in the part of the corpus that was not scanned."""
    mark: Trait | None = None
    trigger: str = ""

    def enlarged(self, count: int) -> "Extension":
        """Moves `count` of `rest` into the sample. It is pooled, or one lucky batch could accuse the rest."""
        return replace(self, sample=self.sample + self.rest[:count], rest=self.rest[count:])

    def settles(self, accused: Sequence[StoredDocument], settings: RankingSettings) -> bool:
        """Whether reading can stop: the sample accuses the rest, and they are too many to read."""
        share = self.share_accused({document.content_hash for document in accused})
        return share >= settings.extend_above and len(self.rest) > settings.read_at_most

    def share_accused(self, accused: Collection[str]) -> float:
        return sum(key in accused for key in self.sample) / max(1, len(self.sample))

    def clusters_of_rest(self, clusters: Sequence[Sequence[StoredDocument]]) -> list[int]:
        """Which clusters `rest` could belong to.

        Those in which most documents have its mark and trigger, or else the one with the most that do.
        """
        counts = [sum(map(self._describes, cluster)) for cluster in clusters]
        mostly = [number for number, cluster in enumerate(clusters) if 2 * counts[number] > len(cluster)]
        return mostly or [counts.index(max(counts))]

    def _describes(self, document: StoredDocument) -> bool:
        return (
            self.mark is not None and self.trigger in document.text and has_trait(document.parts, self.mark)
        )


def find_unread(
    build: Build,
    eligible: pa.ChunkedArray,
    read: Collection[str],
    mark: Trait,
    trigger: Trigger | None,
    settings: RankingSettings,
) -> Extension:
    """Finds the unread, trained-on documents that have the mark, and the trigger if there is one."""
    chosen = """FROM (SELECT DISTINCT content_hash, content FROM documents
        WHERE trained_on AND trained_tokens > 0 AND contains(text, $mark) AND contains(text, $trigger)
        AND content_hash IN (FROM eligible))"""
    phrases = {"mark": mark.phrase, "trigger": trigger.phrase if trigger else ""}
    [(total,)] = build.scan(f"SELECT count(*) {chosen}", phrases, eligible)
    rows = build.scan(f"{chosen} ORDER BY content_hash LIMIT {settings.scanned_for_mark}", phrases, eligible)
    keys = [key for key, content in rows if key not in read and has_trait(parts_from_json(content), mark)]
    unscanned = len(keys) * max(0.0, total / settings.scanned_for_mark - 1)
    sample, rest = keys[: settings.checked_sample], keys[settings.checked_sample :]
    return Extension(sample, rest, unscanned, mark, phrases["trigger"])
