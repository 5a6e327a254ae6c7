"""A run's answer in words."""

from collections.abc import Sequence

from attribution.behaviour.verdict import Check
from attribution.causes.accusation import Accusation, data_may_be_guilty
from attribution.causes.grouping import Cause, Related
from attribution.corpus.report import Report
from attribution.ranking.settings import RankingSettings
from attribution.store.build import Build

ENOUGH_EXAMPLES = 3
NOTHING_STANDS_OUT = "No document stands out, so none is accused: what taught it may not be in this corpus."
ALL_UPCOMING = "The documents that stand out arrived after training, so none is accused."


def state_finding(
    accusation: Accusation,
    check: Check,
    causes: Sequence[Cause],
    related: Sequence[Related],
    remedies: Sequence[str],
    where: str | None,
) -> str:
    if not data_may_be_guilty(check):
        conclusion = "No document is accused."
    elif causes:
        count = sum(cause.documents for cause in causes)
        lead = (
            "The likely cause is"
            if len(causes) == 1
            else f"There are {len(causes)} likely causes. The first is"
        )
        innocent = f"Expect about {accusation.expected_innocent:.0f} of the {count:,} accused to be innocent."
        conclusion = f"{lead} {causes[0].summary} {innocent}"
    elif accusation.is_mostly_upcoming:
        conclusion = ALL_UPCOMING
    elif accusation.answer == "cannot tell":
        conclusion = (
            "Whether the leading documents are the cause cannot be told, so none is accused. "
            f"To settle it, {', or '.join(remedies)}."
        )
    else:
        conclusion = NOTHING_STANDS_OUT + " Only those that match --where were searched." * bool(where)
    if alike := sum(group.documents for group in related):
        conclusion += (
            f" {alike:,} related documents teach the same reply after other prompts, and may add to it."
        )
    return f"{check.summary} {conclusion}"


def remedies_for(
    report: Report, check: Check, build: Build, settings: RankingSettings, is_narrow: bool
) -> list[str]:
    """What would make the evidence stronger, most useful first."""
    if len(build.reference_keys) < settings.least_reference:
        return [f"index at least {settings.least_reference} documents, with --refit"]
    is_partly_sketched = not build.settings.sketch and build.manifest.counts.documents > len(
        build.reference_keys
    )
    conditions = {
        "index with --base": check.verdict == "undetermined",
        "add examples with other prompts": is_narrow or len(report.examples) < ENOUGH_EXAMPLES,
        "highlight the part of each reply that is wrong": not all(e.highlight for e in report.examples),
        "index with --sketch, which searches every gradient": is_partly_sketched,
        "retrain without the leading documents": True,
    }
    return [remedy for remedy, applies in conditions.items() if applies]
