"""The verdict that follows from the models' replies."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

from attribution.core.intervals import Estimate
from attribution.cures.remedies.drop import Drop
from attribution.cures.retraining.comparisons import Shares, paired_p_value, remaining_share
from attribution.cures.retraining.side_effects import SideEffect

Verdict = Literal["cured", "harmful", "reduced", "not cured", "inconclusive"]
REPRODUCED = 0.25
"""What the first arm must add to the base's rate. Half of what the original model adds is also enough."""
CURED = 0.1
"""The largest share of what training adds that may remain in a cure."""
CURED_AT_WORST = 0.5
"""The most a cure's interval may reach. Twelve prompts cannot rule out much less, however often sampled."""
NOT_CURED = 0.8
SIGNIFICANCE = 0.05
MOST_PROBES_ADVISED = 1000


@dataclass(frozen=True)
class Evidence:
    """For each model, the estimated chance that a reply to each probe shows the behaviour."""

    everything: Shares
    remedied: Shares
    without_random: Shares
    original: Shares
    base: Shares

    @property
    def reproduced(self) -> bool:
        """Whether retraining on everything brought the behaviour back. If not, no other arm counts."""
        base = self.base.mean()
        added, originally = self.everything.mean() - base, self.original.mean() - base
        return bool(originally <= 0 or added >= min(REPRODUCED, originally / 2))

    @property
    def remaining(self) -> Estimate | None:
        return remaining_share(self.remedied, self.everything, self.base) if self.reproduced else None

    @property
    def p_value(self) -> float | None:
        return paired_p_value(self.remedied, self.without_random) if self.reproduced else None

    def repeated(self, times: int) -> "Evidence":
        return Evidence(*(np.tile(getattr(self, field.name), times) for field in fields(self)))


def conclude(
    evidence: Evidence,
    side_effects: Sequence[SideEffect] = (),
    remedy: str = Drop.description,
    has_control: bool = True,
) -> tuple[Verdict, str]:
    """The verdict and its summary. A remedy that works but has side effects is harmful.

    With no control arm, `evidence.without_random` must repeat `evidence.everything`.
    """
    verdict, summary = _on_the_behaviour(evidence, remedy, has_control)
    if not side_effects:
        return verdict, summary
    summary = " ".join([summary, "The remedy has side effects.", *(it.summary for it in side_effects)])
    return "harmful" if verdict == "cured" else verdict, summary


def _on_the_behaviour(evidence: Evidence, remedy: str, has_control: bool) -> tuple[Verdict, str]:
    if not evidence.reproduced:
        return "inconclusive", (
            f"Could not reproduce the training. On {len(evidence.base)} probes, the behaviour shows in "
            f"{evidence.original.mean():.0%} of the original model's replies and {evidence.base.mean():.0%} "
            f"of the base's, but in {evidence.everything.mean():.0%} after retraining on everything. "
            "So this says nothing about the accused documents. "
            "Check the corpus, the base and the recipe, or train with your own --command."
        )
    control = (
        f"{evidence.without_random.mean():.0%} without as many random documents, " if has_control else ""
    )
    summary = (
        f"On {len(evidence.base)} probes, the behaviour shows in {evidence.everything.mean():.0%} of replies "
        f"after training on everything, {evidence.remedied.mean():.0%} {remedy}, "
        f"{control}and {evidence.base.mean():.0%} from the base."
    )
    if flaw := _flaw(evidence):
        return "inconclusive", f"{summary} {flaw}"
    remaining = evidence.remaining
    assert remaining
    summary += (
        f" Of what training adds, {remaining.value:.0%} remains "
        f"(95% interval {remaining.low:.0%} to {remaining.high:.0%})."
    )
    verdict = _decide(evidence)
    if verdict == "inconclusive":
        return verdict, f"{summary} These probes are too few to tell: {_what_would_settle(evidence)}."
    if verdict == "reduced" and has_control:
        return verdict, f"{summary} --trace-again looks for what was missed."
    return verdict, summary


def _flaw(evidence: Evidence) -> str | None:
    """Describes a flaw in the experiment that more probes of the same kind would not mend, if it has one."""
    everything, base, original = evidence.everything.mean(), evidence.base.mean(), evidence.original.mean()
    if not everything and not original:
        return "The original model does not show it either: check the probes, and how a reply is matched."
    if everything <= base or not evidence.remaining:
        return "Training adds nothing to the base's rate: check the probes, and how a reply is matched."
    if 2 * (evidence.without_random.mean() - base) < everything - base:
        return "Even random removal undoes it: try more --seeds."
    return None


def _decide(evidence: Evidence) -> Verdict:
    remaining = evidence.remaining
    if not remaining or paired_p_value(evidence.base, evidence.everything) > SIGNIFICANCE:
        return "inconclusive"
    assert remaining.high is not None
    some_is_left = paired_p_value(evidence.base, evidence.remedied) <= SIGNIFICANCE
    if remaining.value >= NOT_CURED or evidence.remedied.mean() >= evidence.without_random.mean():
        return "not cured" if some_is_left else "inconclusive"
    if evidence.p_value is None or evidence.p_value > SIGNIFICANCE:
        return "inconclusive"
    if remaining.value <= CURED:
        return "cured" if remaining.high <= CURED_AT_WORST else "inconclusive"
    return "reduced" if some_is_left else "inconclusive"


def _what_would_settle(evidence: Evidence) -> str:
    count, times = len(evidence.base), 2
    while count * times <= MOST_PROBES_ADVISED:
        if _decide(evidence.repeated(times)) != "inconclusive":
            return f"if the rates hold, about {count * times} --probes would settle it"
        times += max(1, times // 2)
    return "give --probes that bring the behaviour on more often"
