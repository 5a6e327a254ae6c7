"""`evaluate_nla`: how much of a model's activations an NLA explains."""

from collections.abc import Sequence
from typing import Unpack

from attribution.checkpoints.checkpoint import absolute_name
from attribution.core.runner import Runner
from attribution.indexing.live_corpus import current_documents
from attribution.indexing.options import IndexOptions, Source, settings_for_model
from attribution.models.interpolation import TUNED
from attribution.models.models import Models
from attribution.nla.evaluation import Evaluation, HeldOut
from attribution.nla.lookup import require_nla
from attribution.store.home import Home, HomeLike


def evaluate_nla(
    corpora: Source | Sequence[Source] = (),
    *,
    documents: int = 200,
    against: Source | None = None,
    home: HomeLike = None,
    runner: Runner | None = None,
    **options: Unpack[IndexOptions],
) -> Evaluation:
    """Measures an NLA on the model's activations, over documents that it was not trained on.

    Args:
        corpora: Where the documents come from. The default is the home's corpus.
        documents: How many to use.
        against: Another NLA, to be measured at the same positions.

    Returns:
        The fraction of variance explained, its controls, and how often an explanation identifies its text.
    """
    settings, progress = settings_for_model(home, corpora, options), (runner or Runner()).progress
    models = Models(settings)
    names = [settings.nla, *([absolute_name(str(against))] if against else [])]
    saved = [require_nla(name, models.model.at(TUNED), Home.at(home).nlas) for name in names]
    with progress("Reading activations", None):
        seen = {number for nla in saved for number in nla.seen()}
        held_out = HeldOut(models.model.at(TUNED), current_documents(settings), seen, documents)
        actual = [held_out.activations(models.model.at(TUNED), nla.layer) for nla in saved]
    trials = [
        held_out.trial(nla.load(models), rows, models.embedder, progress)
        for nla, rows in zip(saved, actual, strict=True)
    ]
    return held_out.evaluation(trials[0], trials[1] if against else None)
