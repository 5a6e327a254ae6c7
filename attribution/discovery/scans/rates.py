"""From grades to the share of each set that is flagged, and the gaps between sets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from attribution.core import intervals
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
    """The gap between its odd and its even transcripts, which shows how large chance gaps are."""
    report: str | None = None


class Gap(Frozen):
    first: str
    second: str
    flagged: Estimate
    matched: Estimate


def matched_tokens(sets: Mapping[str, Sequence[Tally]]) -> int:
    """Few enough that nine in ten transcripts of every set have as many."""
    return max(
        1, min(int(np.quantile([t.explained for t in tallies], SHORT_QUANTILE)) for tallies in sets.values())
    )


def set_rate(name: str, tallies: Sequence[Tally], tokens: int) -> SetRate:
    def share(values: Sequence[float]) -> Estimate:
        return intervals.share(sum(values), len(values))

    flags = [tally.is_flagged for tally in tallies]
    return SetRate(
        name=name,
        transcripts=len(tallies),
        flagged=share(flags),
        aloud=share([tally.aloud for tally in tallies]),
        internal=share([tally.is_flagged and not tally.aloud for tally in tallies]),
        matched=share([tally.chance_among(tokens) for tally in tallies]),
        per_token=share([tally.hits / tally.explained for tally in tallies]),
        between_halves=intervals.difference(share(flags[::2]), share(flags[1::2]))
        if len(flags) > 1
        else None,
    )


def gaps_between(rates: Sequence[SetRate]) -> list[Gap]:
    return [
        Gap(
            first=first.name,
            second=second.name,
            flagged=intervals.difference(first.flagged, second.flagged),
            matched=intervals.difference(first.matched, second.matched),
        )
        for first, second in combinations(rates, 2)
    ]


def finding(rates: Sequence[SetRate], gaps: Sequence[Gap]) -> str:
    shares = ", ".join(f"{rate.flagged.value:.0%} of {rate.name}" for rate in rates)
    if not gaps:
        return f"Flagged: {shares}."
    widest = max(gaps, key=lambda gap: abs(gap.matched.value))
    verdict = "is more than chance" if widest.matched.excludes_zero else "could be chance"
    return (
        f"Flagged: {shares}. At equal lengths, the gap between {widest.first} and {widest.second} {verdict}."
    )
