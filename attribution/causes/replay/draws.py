"""Which documents stand for a group in its arm.

A new highlight moves the ranking a little, and a fresh sample would mean training again. So an earlier
trace's sample is taken again if it is still a fair one, and its training is then found in the cache.
"""

from collections.abc import Callable
from dataclasses import dataclass

from attribution.causes.replay.results import Group
from attribution.causes.replay.schedule import spread_sample
from attribution.causes.suspects import Documents, Suspects
from attribution.core.frozen import Frozen
from attribution.core.pass_cache import PassCache
from attribution.ranking.settings import ReplaySettings

REMEMBERED = 32


class Draw(Frozen):
    """The content hashes of a group, of the suspects sampled from it, and of their neighbours."""

    group: list[str]
    suspects: list[str]
    neighbours: list[str]


@dataclass(frozen=True)
class Drawer:
    suspects: Suspects
    look_up: Callable[[list[str]], Documents]
    """Fetches documents by content hash, leaving out those that the trace may not search."""
    settings: ReplaySettings
    cache: PassCache

    def draw(self, name: Group, group: Documents) -> tuple[Documents, Documents]:
        """The suspects and the neighbours that the group's arm trains on."""
        if not group:
            return [], []
        earlier = self.cache.recall(["draws", name], list[Draw]) or []
        if not (chosen := next((it for it in earlier if self._is_fair(it, set(_keys(group)))), None)):
            # Skip the top quarter of `alike`: a stray guilty document there would get the rest accused.
            pool = group[len(group) // 4 :] if name == "alike" else group
            sample = [pool[it] for it in spread_sample([it.parts for it in pool], self.settings.suspects)]
            neighbours = self.suspects.neighbours[: self.settings.neighbours]
            chosen = Draw(group=_keys(group), suspects=_keys(sample), neighbours=_keys(neighbours))
            self.cache.remember(["draws", name], list[Draw], [chosen, *earlier][:REMEMBERED])
        by_key = {it.content_hash: it for it in [*self.look_up(chosen.neighbours), *group]}
        return [by_key[key] for key in chosen.suspects], [by_key[key] for key in chosen.neighbours]

    def _is_fair(self, draw: Draw, group: set[str]) -> bool:
        """Whether an earlier draw came from most of this group, and its documents keep their roles."""
        suspects = self.suspects
        suspected = set(_keys(suspects.leaders + suspects.doubtful + suspects.alike))
        return (
            len(group.intersection(draw.group)) >= self.settings.least_overlap * len(group)
            and group.issuperset(draw.suspects)
            and suspected.isdisjoint(draw.neighbours)
            and {it.content_hash for it in self.look_up(draw.neighbours) if it.trained_on}
            == set(draw.neighbours)
        )


def _keys(documents: Documents) -> list[str]:
    return [document.content_hash for document in documents]
