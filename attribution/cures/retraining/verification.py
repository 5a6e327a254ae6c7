"""What a verification found, and its rows in the run's tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from attribution.core.files import new_id, now
from attribution.core.frozen import Frozen
from attribution.core.intervals import Estimate
from attribution.cures.remedies.remedy import RemedyName
from attribution.cures.retraining.outcomes import Observation, Outcome
from attribution.cures.retraining.side_effects import SideEffect
from attribution.cures.retraining.verdicts import CURED, Verdict
from attribution.store import database
from attribution.store.stored_run import StoredRun
from attribution.store.tables.of_runs import VERIFICATIONS
from attribution.store.tables.of_verifications import REFERENCES, REPLIES, SIDE_EFFECTS


class Verification(Frozen):
    run_id: str
    verdict: Verdict
    summary: str
    remedy: RemedyName
    side_effects: list[SideEffect]
    matcher: str
    probes: list[str]
    """The last message of each probe."""
    arms: list[Outcome]
    notices: list[str]
    retrace: str | None = None
    """The page of the trace of the model retrained with the remedy."""
    references: list[Outcome] = Field(default_factory=list)
    """The original model and the base, on the same probes."""
    remaining: Estimate | None = None
    """The share of what training adds to the base's rate that is left with the remedy."""
    p_value: float | None = None
    """From the paired test that the remedy's rate is below the control's (or else the first arm's)."""

    @property
    def is_improvable(self) -> bool:
        """Whether another remedy could do better on these probes. Not if the training was not reproduced."""
        return self.remaining is not None and (bool(self.side_effects) or self.remaining.value > CURED)


def record(run: StoredRun, result: Verification, observed: Mapping[str, Sequence[Observation]]) -> None:
    """Appends a verification to the run's tables. `verifications` goes last, as it indexes the others."""
    shared = result.model_dump(include={"run_id", "verdict", "summary", "remedy", "matcher", "p_value"})
    shared |= {"verification_id": new_id(), "created_at": now()}
    shared |= result.remaining.columns("remaining") if result.remaining else {}
    tables = {
        REPLIES: _replies(result.probes, observed),
        SIDE_EFFECTS: [effect.model_dump() for effect in result.side_effects],
        REFERENCES: list(map(_columns, result.references)),
        VERIFICATIONS: list(map(_columns, result.arms)),
    }
    for table, rows in tables.items():
        rows = [{name: (shared | row).get(name) for name in table.column_names} for row in rows]
        database.write_table(table, [*run.rows(table), *rows], run.folder)


def _replies(prompts: list[str], observed: Mapping[str, Sequence[Observation]]) -> list[dict[str, Any]]:
    return [
        {"model": model, "seed": seed, "probe": probe, "prompt": prompts[probe], "sample": sample}
        | {"reply": reply, "shown": seen.shown[probe][sample]}
        for model, seeds in observed.items()
        for seed, seen in enumerate(seeds)
        for probe, replies in enumerate(seen.replies)
        for sample, reply in enumerate(replies)
    ]


def _columns(outcome: Outcome) -> dict[str, Any]:
    columns: dict[str, Any] = {"model": outcome.arm}
    for name, value in outcome:
        columns |= value.columns(name) if isinstance(value, Estimate) else {name: value}
    return columns
