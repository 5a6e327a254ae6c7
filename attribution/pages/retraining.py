"""A run's latest verification, for its page."""

from typing import Any

from attribution.store.stored_run import StoredRun
from attribution.store.tables.of_runs import VERIFICATIONS
from attribution.store.tables.of_verifications import REFERENCES, REPLIES, SIDE_EFFECTS
from attribution.store.tables.table import Table

Rows = list[dict[str, Any]]
MOST_PROBES = 24


def latest_verification(run: StoredRun) -> dict[str, Rows]:
    """The values of `retraining.html`. They are empty for a run that was never verified."""
    latest = [row["verification_id"] for row in run.rows(VERIFICATIONS)][-1:]

    def rows(table: Table) -> Rows:
        return [row for row in run.rows(table) if row["verification_id"] in latest]

    sides = dict(zip([row["arm"] for row in rows(VERIFICATIONS)], ["before", "after"], strict=False))
    probed: dict[int, dict[str, Any]] = {}
    for row in rows(REPLIES):
        if (side := sides.get(row["model"])) and row["seed"] == row["sample"] == 0:
            shown = probed.setdefault(row["probe"], {"prompt": row["prompt"]})
            shown |= {f"reply_{side}": row["reply"], f"shown_{side}": row["shown"]}
    return {
        "arms": rows(VERIFICATIONS),
        "references": rows(REFERENCES),
        "side_effects": rows(SIDE_EFFECTS),
        "probed": list(probed.values())[:MOST_PROBES],
    }
