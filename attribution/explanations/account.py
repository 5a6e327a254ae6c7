"""A trace's explanation step: runs the NLA and its rivals, and gathers their themes and notices."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from attribution.behaviour.profile import Profile
from attribution.core.pass_cache import PassCache
from attribution.core.runner import Runner
from attribution.explanations.choice import rival_themes, strongest_first
from attribution.explanations.representation import MAX_EXAMPLES, Representation, explain_report
from attribution.explanations.themes import Theme
from attribution.models.halving import out_of_memory
from attribution.models.interpolation import TUNED
from attribution.models.models import Models
from attribution.nla.explaining import range_notices
from attribution.nla.interface import SavedNla
from attribution.nla.lookup import NO_NLA, find_nla, how_to_get_one

NO_ROOM = "The GPU ran out of memory while explaining. Free some, or pass --no-explain."
NO_EXPLANATIONS = "No NLA fits this model, so the search used the transcripts alone."
PARTLY_EXPLAINED = f"All examples were ranked, and the first {MAX_EXAMPLES} explained."


@dataclass(frozen=True)
class Account:
    nla: SavedNla | None = None
    representation: Representation = field(default_factory=lambda: Representation([], [], []))
    themes: list[Theme] = field(default_factory=list)
    """The themes of the NLA and of its rivals, strongest first."""
    notices: list[str] = field(default_factory=list)


def explain_behaviour(
    models: Models,
    profile: Profile,
    ordinary: Sequence[str],
    nla_name: str | None,
    fitted: Path,
    all_tokens: bool,
    cache: PassCache,
    runner: Runner,
) -> Account:
    """Runs the NLA and its rivals on the report's examples. A large NLA unloads `models.model`.

    Args:
        ordinary: The texts of a random sample of the corpus.
        nla_name: None for any NLA that fits the model, shipped or in the folder `fitted`.
    """
    if nla_name == NO_NLA:
        return Account()
    report, behaviours = profile.report, profile.behaviours
    nla, found = find_nla(nla_name, models.model.at(TUNED), fitted), Representation([], [], [])
    with out_of_memory(NO_ROOM):
        rivals = runner.step(rival_themes, models.encoder, report.examples, behaviours, ordinary, cache)
        if nla:
            found = runner.step(
                explain_report, nla, models, report, behaviours, all_tokens, runner.progress, cache
            )
            gc.collect()  # An NLA may be a second copy of the model, held by reference cycles.
    if nla:
        notices = [PARTLY_EXPLAINED] * (len(behaviours) > MAX_EXAMPLES) + range_notices(
            nla, found.explanations
        )
    else:
        notices = [f"{NO_EXPLANATIONS} {how_to_get_one(models.model.at(TUNED))}"]
    return Account(
        nla, found, strongest_first(found.themes, rivals, found.distinctive, profile.trigger), notices
    )
