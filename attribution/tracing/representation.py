"""What the model was representing in a report: its explanations, their themes, and what brings each on."""

from collections.abc import Sequence

import torch

from attribution.checking.behaviour import Behaviour
from attribution.corpus.report import Report
from attribution.instruments import Instruments
from attribution.models.interpolation import TUNED
from attribution.nla.explaining import (
    Activations,
    Explanation,
    Place,
    activations_at,
    load_nla,
    telling_positions,
)
from attribution.nla.interface import SavedNla
from attribution.nla.themes import Theme, find_themes
from attribution.nla.triggers import find_triggers, telling_edits
from attribution.progress import Progress
from attribution.tracing.reports import encode_examples

MAX_EXAMPLES, MAX_CONTROLS = 8, 3


def explain_report(
    saved: SavedNla,
    instruments: Instruments,
    report: Report,
    behaviours: Sequence[Behaviour],
    progress: Progress,
) -> tuple[list[Explanation], list[Theme]]:
    transcripts = [behaviour.transcript for behaviour in behaviours[:MAX_EXAMPLES]]
    onsets = [behaviour.onset for behaviour in behaviours[:MAX_EXAMPLES]]
    read = Activations.read(
        instruments.model, saved.layer, transcripts, list(map(telling_positions, transcripts, onsets))
    )
    edits = telling_edits(instruments.model.at(TUNED), saved.layer, report.examples, onsets, read)
    controls = encode_examples(instruments.encoder, report.controls[:MAX_CONTROLS])
    places = [Place(n, p) for n, t in enumerate(controls) for p in telling_positions(t, t.behaviour[0])]
    in_controls = activations_at(instruments.model.at(TUNED), saved.layer, [t.ids for t in controls], places)

    extra = torch.cat([in_controls, *(edit.activation[None] for edit in edits)])
    explanations, texts = read.explain(load_nla(saved, instruments), progress, extra)
    return explanations, [
        theme.model_copy(
            update={"triggers": find_triggers(theme.word, explanations, edits, texts[len(places) :])}
        )
        for theme in find_themes(explanations, texts[: len(places)])
    ]
