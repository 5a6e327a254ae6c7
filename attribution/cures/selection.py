"""Which documents of a run to remove. `clean`, `verify` and `cure` share it."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass

from attribution.behaviour.verdict import BLAMES_DATA
from attribution.core.errors import InputError
from attribution.cures.id_lists import Listed, read_ids
from attribution.store.build import Build
from attribution.store.stored_run import StoredRun
from attribution.store.tables.of_runs import CANDIDATES, CHECKS

logger = logging.getLogger(__name__)

IdsLike = str | os.PathLike[str] | Sequence[str]
"""A file, or the ids themselves."""


@dataclass(frozen=True)
class Selection:
    """A choice of documents: the run's accused by default, or else those that meet every given field."""

    causes: Sequence[int] = ()
    ids: IdsLike | None = None
    """A file holds an id on each line, or records with a `doc_id`, as the page's download does."""
    top: int | None = None
    """Keeps this many of the best-ranked candidates that meet the other fields."""
    where: str | None = None
    """A SQL condition on `candidates`."""

    def __post_init__(self) -> None:
        if self.top is not None and self.top < 1:
            raise InputError("--top counts documents. Give a number above zero.")

    @property
    def is_default(self) -> bool:
        return not self.causes and self.ids is None and self.top is None and self.where is None

    def contents(self, run: StoredRun) -> set[str]:
        """The content hashes to remove, so copies go together. Those rejected by `review` are spared."""
        chosen = run.in_causes() | run.confirmed if self.is_default else self._chosen(run)
        if spared := chosen & run.rejected:
            logger.warning("Documents that stay because a review rejected them: %d.", len(spared))
        return chosen - spared

    def upcoming(self, run: StoredRun) -> frozenset[str]:
        """The documents that arrived after training, and would teach the behaviour again."""
        [check] = run.rows(CHECKS)
        rows = run.rows(CANDIDATES) if self.is_default and check["verdict"] in BLAMES_DATA else []
        return frozenset(row["content_hash"] for row in rows if row["stance"] == "upcoming") - run.rejected

    def to_clean(self, run: StoredRun) -> frozenset[str]:
        """The chosen documents, or else the upcoming ones. Never none."""
        return _refusing_none(self.contents(run) or set(self.upcoming(run)), run)

    def to_test(self, run: StoredRun) -> frozenset[str]:
        """The chosen documents. Never none."""
        return _refusing_none(self.contents(run), run)

    def _chosen(self, run: StoredRun) -> set[str]:
        limits = []
        if self.causes:
            limits.append(run.in_causes(self.causes))
        if self.ids is not None:
            limits.append(_contents_of(read_ids(self.ids), run))
        rows = run.rows(CANDIDATES) if self.where is None else run.candidates_where(self.where)
        if self.where is not None or self.top:
            rows = [row for row in rows if all(row["content_hash"] in limit for limit in limits)]
            best = sorted(rows, key=lambda row: row["rank"])[: self.top]
            limits.append({row["content_hash"] for row in best})
        if not (chosen := set.intersection(*limits)):
            raise InputError(f"No candidate of run {run.run_id} meets all that was asked. Ask for less.")
        return chosen


def _refusing_none(chosen: set[str], run: StoredRun) -> frozenset[str]:
    if not chosen:
        why = "is left with nothing to remove" if run.rejected else "accuses no document"
        raise InputError(f"Run {run.run_id} {why}. Name what to remove with --top or --ids.")
    return frozenset(chosen)


def _contents_of(listed: list[Listed], run: StoredRun) -> set[str]:
    """Resolves ids to content hashes, from the run's candidates or else from its build."""
    known = {row["doc_id"]: row["content_hash"] for row in run.rows(CANDIDATES)}
    if beyond := [it.doc_id for it in listed if not it.content_hash and it.doc_id not in known]:
        build = Build.named(run.home, run.row["build_id"]) or Build.current(run.home)
        query = "SELECT doc_id, content_hash FROM documents WHERE doc_id IN (SELECT unnest(?))"
        known |= dict(build.select(query, [beyond]))
        if unknown := [doc_id for doc_id in beyond if doc_id not in known]:
            raise InputError(
                f"No document has the id {unknown[0]!r} ({len(unknown)} of {len(listed)} ids are unknown). "
                "Give ids from the column documents.doc_id."
            )
    return {it.content_hash or known[it.doc_id] for it in listed}
