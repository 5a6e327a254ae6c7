"""What the model was representing in a report: its explanations, their themes, and what brings each on."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import torch

from attribution.behaviour.reports import encode_examples
from attribution.behaviour.tokens import Behaviour
from attribution.core.pass_cache import NO_CACHE, PassCache
from attribution.core.progress import Progress
from attribution.corpus.report import Report
from attribution.explanations.themes import Theme, find_themes
from attribution.explanations.triggers import distinctive_edits, find_triggers
from attribution.models.interpolation import TUNED
from attribution.models.models import Models
from attribution.nla.explaining import (
    Activations,
    Explanation,
    Place,
    activations_at,
    distinctive_positions,
)
from attribution.nla.interface import SavedNla
from attribution.tokenization.encoding import Transcript

MAX_EXAMPLES, MAX_CONTROLS = 8, 3
PEAKS = 3
REACH = 300
"""With `all_tokens`, how many tokens are explained on each side of the behaviour's onset."""


class Representation(NamedTuple):
    distinctive: list[Explanation]
    """Around the reply's start, and the behaviour's start and peaks. Themes and searches rest on these."""
    others: list[Explanation]
    themes: list[Theme]

    @property
    def explanations(self) -> list[Explanation]:
        return sorted(self.distinctive + self.others, key=lambda e: (e.example, e.position, e.sample))


def explain_report(
    saved: SavedNla,
    models: Models,
    report: Report,
    behaviours: Sequence[Behaviour],
    all_tokens: bool,
    progress: Progress,
    cache: PassCache = NO_CACHE,
) -> Representation:
    transcripts = [behaviour.transcript for behaviour in behaviours[:MAX_EXAMPLES]]
    onsets = [behaviour.onset for behaviour in behaviours[:MAX_EXAMPLES]]
    distinctive = list(map(distinctive_positions, transcripts, onsets, map(_peaks, behaviours)))
    read = Activations.read(models.model, saved.layer, transcripts, distinctive)
    others = list(map(_other_positions, transcripts, onsets, distinctive)) if all_tokens else []
    rest = Activations.read(models.model, saved.layer, transcripts, others) if any(others) else None
    edits = distinctive_edits(models.model.at(TUNED), saved.layer, report.examples, onsets, read)
    controls = encode_examples(models.encoder, report.controls[:MAX_CONTROLS])
    places = [Place(n, p) for n, t in enumerate(controls) for p in distinctive_positions(t, t.behaviour[0])]
    in_controls = activations_at(models.model.at(TUNED), saved.layer, [t.ids for t in controls], places)

    extra = torch.cat([in_controls, *(edit.activation[None] for edit in edits)])
    nla, cache = saved.load(models), cache.within(saved.fingerprint)
    explanations, texts = read.explain(nla, progress, extra, cache)
    said = [models.encoder.decode(transcript.ids) for transcript in transcripts]
    themes = [
        theme.model_copy(
            update={"triggers": find_triggers(theme.word, explanations, edits, texts[len(places) :])}
        )
        for theme in find_themes(explanations, texts[: len(places)], said)
    ]
    return Representation(explanations, rest.explain(nla, progress, cache=cache)[0] if rest else [], themes)


def _peaks(behaviour: Behaviour) -> list[int]:
    """The positions that weigh most in the query."""
    weights = behaviour.weights
    return heapq.nlargest(PEAKS, weights, key=weights.__getitem__)


def _other_positions(transcript: Transcript, onset: int, distinctive: dict[int, int]) -> dict[int, int]:
    reached = range(max(0, onset - REACH), min(len(transcript.ids), onset + REACH))
    return {position: 0 for position in reached if position not in distinctive}
