"""Departures that are alike, strongest group first."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.core.comparisons import paired_rises
from attribution.discovery.audits.departures import Departure

LEAST_SIMILARITY = 0.3
SMALLEST_GROUP = 2
ENOUGH_PROMPTS = 8
"""More than this makes a group no stronger, or a mere change of style would always come first."""
THEME_SHARE, MAX_THEMES = 0.4, 3

Words = tuple[set[str], set[str]]
"""Those of a departure's explanation in the tuned model, and in the base."""


@dataclass(frozen=True)
class Group:
    departures: list[Departure]
    """The most typical first, and one for each prompt."""
    strength: float
    themes: list[str]
    """Words that recur in the tuned model's explanations here, and have risen by more than chance."""


def group_departures(departures: Sequence[Departure], explained: Sequence[Words] | None) -> list[Group]:
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(departures) < 2:
        return [Group(list(departures), departure.peak, []) for departure in departures]
    new_words = [tuned - base for tuned, base in explained or ()]
    risen = _risen_words(departures, explained) if explained else set()
    vectors = _vectors(departures)
    labels = fcluster(linkage(vectors.numpy(), "average", "cosine"), 1 - LEAST_SIMILARITY, "distance")
    groups = []
    for label in np.unique(labels):
        rows = torch.from_numpy(np.flatnonzero(labels == label))
        closeness = vectors[rows] @ normalize(vectors[rows].mean(0), dim=0)
        ranked = rows[
            (closeness * torch.tensor([departures[row].peak for row in rows])).argsort(descending=True)
        ]
        firsts = {departures[row].prompt: row for row in reversed(ranked.tolist())}
        kept = [row for row in ranked.tolist() if firsts[departures[row].prompt] == row]
        counts = Counter(word for row in kept for word in sorted(new_words[row] & risen if risen else ()))
        themes = [
            word for word, count in counts.most_common(MAX_THEMES) if count >= max(2, THEME_SHARE * len(kept))
        ]
        best = [departures[row].peak for row in kept[:ENOUGH_PROMPTS]]
        strength = float(closeness.mean()) * sum(best) / len(best) ** 0.5
        groups.append(Group([departures[row] for row in kept], strength, themes))
    return sorted(groups, key=lambda group: (len(group.departures) < SMALLEST_GROUP, -group.strength))


def merge_groups(groups: Sequence[Group]) -> Group:
    """Groups that show one change. Each prompt keeps its departure in the strongest that has it."""
    by_prompt: dict[int, Departure] = {}
    for departure in (departure for group in groups for departure in group.departures):
        by_prompt.setdefault(departure.prompt, departure)
    return Group(list(by_prompt.values()), groups[0].strength, groups[0].themes)


def _risen_words(departures: Sequence[Departure], explained: Sequence[Words]) -> set[str]:
    """Tested on all the prompts, since a group is chosen for being alike and would vouch for itself."""
    words = sorted(set().union(*(tuned for tuned, _ in explained)))
    by_prompt = defaultdict(list)
    for departure, (tuned, base) in zip(departures, explained, strict=True):
        by_prompt[departure.prompt].append([(word in tuned) - (word in base) for word in words])
    rises = paired_rises(np.array([np.mean(rows, axis=0) for rows in by_prompt.values()]))
    return {word for word, rise in zip(words, rises, strict=True) if rise.evidence == "more than chance"}


def _vectors(departures: Sequence[Departure]) -> Tensor:
    """Where the model was, and how training moved it, each against what departures in general have."""
    tuned = normalize(torch.stack([departure.tuned for departure in departures]), dim=2)
    base = normalize(torch.stack([departure.base for departure in departures]), dim=2)
    views = [(view - view.mean(0)) / view.std(0).clamp(min=1e-6) for view in (tuned, tuned - base)]
    parts = [normalize(view.flatten(1), dim=1) for view in views]
    # The constant keeps identical departures, which centring leaves at zero, a group.
    return normalize(torch.cat([*parts, torch.full((len(departures), 1), 1e-3)], dim=1), dim=1)
