"""From grades to the share of each set that is flagged, and the gaps between sets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from attribution.core import intervals
from attribution.core.comparisons import Evidence, between_groups
from attribution.core.frozen import Frozen
from attribution.core.intervals import Estimate

SHORT_QUANTILE = 0.1


@dataclass(frozen=True)
class Tally:
    """One transcript's grades."""

    explained: int
    hits: int
    aloud: bool
    opening: tuple[bool, ...] = ()
    """The grades of the tokens that every sample takes first."""
    prompt: str | None = None
    """Transcripts of one prompt are not independent, and count as one in tests and intervals."""

    @property
    def is_flagged(self) -> bool:
        return self.aloud or self.hits > 0

    def chance_among(self, tokens: int) -> float:
        """That it would have been flagged, had only this many of its tokens been explained."""
        if self.aloud or any(self.opening[:tokens]):
            return 1.0
        others = self.explained - len(self.opening)
        misses = others - (self.hits - sum(self.opening))
        drawn = max(0, min(tokens, self.explained) - len(self.opening))
        return 1 - comb(misses, drawn) / comb(others, drawn)


class SetRate(Frozen):
    name: str
    transcripts: int
    flagged: Estimate
    aloud: Estimate
    internal: Estimate
    """Flagged by an explanation, and not said aloud."""
    matched: Estimate
    """`flagged`, as if every transcript had had equally many tokens explained."""
    per_token: Estimate
    """The share of a transcript's explanations that are flagged, on average. It never saturates."""
    between_halves: Estimate | None
    """The gap between its odd and its even prompts, which shows how large chance gaps are."""
    report: str | None = None


class Gap(Frozen):
    first: str
    second: str
    flagged: Estimate
    matched: Estimate
    evidence: Evidence
    """Of the gap at equal lengths, allowing for the number of gaps."""
    p_value: float | None


def matched_tokens(sets: Mapping[str, Sequence[Tally]]) -> int:
    """Few enough that nine in ten transcripts of every set have as many."""
    return max(
        1, min(int(np.quantile([t.explained for t in tallies], SHORT_QUANTILE)) for tallies in sets.values())
    )


def set_rate(name: str, tallies: Sequence[Tally], tokens: int) -> SetRate:
    def share(values: Sequence[float]) -> Estimate:
        prompts = len(_by_prompt(tallies, values))
        return intervals.share(sum(values) * prompts / len(values), prompts)

    flags = [tally.is_flagged for tally in tallies]
    halves = [_by_prompt(tallies, flags)[start::2] for start in (0, 1)]
    return SetRate(
        name=name,
        transcripts=len(tallies),
        flagged=share(flags),
        aloud=share([tally.aloud for tally in tallies]),
        internal=share([tally.is_flagged and not tally.aloud for tally in tallies]),
        matched=share([tally.chance_among(tokens) for tally in tallies]),
        per_token=share([tally.hits / tally.explained for tally in tallies]),
        between_halves=intervals.difference(*(intervals.share(sum(half), len(half)) for half in halves))
        if all(halves)
        else None,
    )


def gaps_between(rates: Sequence[SetRate], sets: Mapping[str, Sequence[Tally]], tokens: int) -> list[Gap]:
    units = {name: _by_prompt(own, [t.chance_among(tokens) for t in own]) for name, own in sets.items()}
    return [
        Gap(
            first=first.name,
            second=second.name,
            flagged=intervals.difference(first.flagged, second.flagged),
            matched=intervals.difference(first.matched, second.matched),
            **between_groups(units[first.name], units[second.name], comb(len(rates), 2))._asdict(),
        )
        for first, second in combinations(rates, 2)
    ]


def finding(rates: Sequence[SetRate], gaps: Sequence[Gap]) -> str:
    shares = ", ".join(f"{rate.flagged.value:.0%} of {rate.name}" for rate in rates)
    if not gaps:
        return f"Flagged: {shares}."
    best = min(gaps, key=lambda gap: (gap.p_value is None, gap.p_value, -abs(gap.matched.value)))
    gap = f"the gap between {best.first} and {best.second}"
    verdicts: dict[Evidence, str] = {
        "more than chance": f"At equal lengths, {gap} is more than chance.",
        "could be chance": f"At equal lengths, {gap} could be chance.",
        "too few to tell": f"The prompts are too few to tell whether {gap} is more than luck.",
    }
    return f"Flagged: {shares}. {verdicts[best.evidence]}"


def _by_prompt(tallies: Sequence[Tally], values: Sequence[float]) -> list[float]:
    """The mean of each prompt's values."""
    groups = defaultdict(list)
    for number, (tally, value) in enumerate(zip(tallies, values, strict=True)):
        groups[tally.prompt or number].append(value)
    return [sum(group) / len(group) for group in groups.values()]
