"""A past run, read back from its folder."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from attribution.behaviour.trigger import Trigger
from attribution.core.errors import InputError
from attribution.core.files import PAGE_FILE
from attribution.corpus.report import Report, parse_report
from attribution.store import database
from attribution.store.home import Home, HomeLike
from attribution.store.manifest import IndexSettings
from attribution.store.tables import Table, of_runs

LATEST = "latest"
REPORT_FILE = "report.json"


@dataclass(frozen=True)
class StoredRun:
    home: Home
    run_id: str

    @classmethod
    def named(cls, name: str, home: HomeLike) -> "StoredRun":
        """By its id, or by `latest` for the newest."""
        place = Home.at(home).open()
        found = database.query(place.path, "SELECT run_id FROM runs ORDER BY created_at")
        ids = [row["run_id"] for row in found]
        if not ids:
            raise InputError(f"{place.path} holds no run. Make one with `attribution trace REPORT`.")
        if name != LATEST and name not in ids:
            raise InputError(
                f"{place.path} has no run {name}. Give an id from the table `runs`, or `{LATEST}`."
            )
        return cls(place, ids[-1] if name == LATEST else name)

    @property
    def folder(self) -> Path:
        return self.home.runs / self.run_id

    @property
    def page(self) -> Path:
        return self.folder / PAGE_FILE

    @property
    def report_file(self) -> Path:
        return self.folder / REPORT_FILE

    @cached_property
    def row(self) -> dict[str, Any]:
        return self.rows(of_runs.RUNS)[0]

    @cached_property
    def settings(self) -> IndexSettings:
        return IndexSettings.model_validate_json(self.row["settings"])

    @cached_property
    def report(self) -> Report:
        return parse_report(json.loads(self.row["report"]), f"run {self.run_id}")

    @cached_property
    def trigger(self) -> Trigger | None:
        return Trigger.model_validate_json(self.row["trigger"]) if self.row["trigger"] else None

    @contextmanager
    def whole_or_absent(self) -> Iterator[None]:
        """For writing a new run. If the block fails, as on a full disk, no part of the run stays."""
        try:
            yield
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise

    def rows(self, table: Table) -> list[dict[str, Any]]:
        return database.read_table(table, self.folder)

    def candidates_where(self, condition: str) -> list[dict[str, Any]]:
        return database.read_table(of_runs.CANDIDATES, self.folder, condition)

    def in_causes(self, causes: Sequence[int] = ()) -> set[str]:
        """The content hashes in these causes, or in all."""
        known = [row["cause"] for row in self.rows(of_runs.CAUSES)]
        if unknown := sorted(set(causes) - set(known)):
            listed = ", ".join(map(str, known)) or "none"
            raise InputError(f"Run {self.run_id} has no cause {unknown[0]}. Its causes are: {listed}.")
        rows = self.rows(of_runs.CANDIDATES) + self.rows(of_runs.EXTENSIONS)
        return {row["content_hash"] for row in rows if row["cause"] in (causes or known)}

    def accused(self, causes: Sequence[int] = ()) -> set[str]:
        """The content hashes in these causes, or in all, less those that a review rejected."""
        return self.in_causes(causes) - self.rejected

    @cached_property
    def reviews(self) -> dict[str, dict[str, Any]]:
        """By content hash, the latest review of each document, in this run or another of the same report."""
        rows = database.query(
            self.home.path,
            """SELECT content_hash, verdict, reviewer, note
            FROM reviews JOIN candidates USING (run_id, doc_id) JOIN runs USING (run_id)
            WHERE report::VARCHAR = ? ORDER BY reviews.created_at""",
            [self.row["report"]],
        )
        return {row["content_hash"]: row for row in rows}

    @property
    def confirmed(self) -> set[str]:
        return {key for key, review in self.reviews.items() if review["verdict"] == "confirm"}

    @cached_property
    def rejected(self) -> set[str]:
        return {key for key, review in self.reviews.items() if review["verdict"] == "reject"}
