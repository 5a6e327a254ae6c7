"""`check`: is this stage's data to blame at all?"""

import heapq
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from attribution.behaviour.likelihood import measure
from attribution.behaviour.reports import report_of_reply, with_examples
from attribution.behaviour.setup_faults import find_faults
from attribution.behaviour.tokens import Behaviour, find_behaviours
from attribution.behaviour.verdict import (
    Check,
    CheckpointLikelihood,
    compare_if_unclear,
    reach_verdict,
    summarise_checkpoint,
)
from attribution.checkpoints.checkpoint import Stage, find_checkpoint, saved_steps, step_of
from attribution.core.runner import Runner
from attribution.corpus.report import ReportLike, load_report
from attribution.indexing.live_corpus import current_documents
from attribution.indexing.options import IndexOptions, Source, settings_for_model
from attribution.models.interpolation import TUNED
from attribution.models.loading import load_for_inference
from attribution.models.models import Models
from attribution.store.home import HomeLike

SAMPLED_DOCUMENTS = 500
MAX_CHECKPOINTS = 6


def check(
    report: ReportLike | None = None,
    corpora: Source | Sequence[Source] = (),
    *,
    checkpoints: Sequence[Source] = (),
    sample: str | None = None,
    prompt: str | None = None,
    home: HomeLike = None,
    runner: Runner | None = None,
    **options: Unpack[IndexOptions],
) -> Check:
    """Tests whether training taught a behaviour, and looks for faults of set-up. It needs no index.

    Args:
        report: A file, or its contents as a dictionary.
        corpora: The training data, in which faults of set-up are sought.
        checkpoints: Intermediate checkpoints, in order. The default is up to six that the trainer saved.
        sample: Which sample of an Inspect log is the report.
        prompt: In place of a report, a prompt whose reply is the behaviour.

    Returns:
        The verdict, each checkpoint's likelihood of the behaviour, and the faults.
    """
    given = with_examples(load_report(report, sample, prompt))
    settings = settings_for_model(home, corpora, options)
    models = Models(settings)
    with (runner or Runner()).progress("Checking", None):
        documents = current_documents(settings) if settings.corpora else []
        sampled = heapq.nsmallest(SAMPLED_DOCUMENTS, documents, key=lambda document: document.content_hash)
        given = given or report_of_reply(models.model.at(TUNED), prompt or "")
        behaviours = find_behaviours(models.model, given)
        comparison = compare_if_unclear(models.model, given, behaviours)
        faults = find_faults(models.model.at(TUNED), [document.parts for document in sampled])
        nothing_trained, between = models.model.nothing_trained, []
        for name in checkpoints or _trainer_checkpoints(models.stage):
            models.unload()  # Also collects the last checkpoint, so that one model is in memory at a time.
            between.append(_measure_checkpoint(name, models, behaviours))
        return reach_verdict(given, behaviours, comparison, faults, between, nothing_trained)


def _measure_checkpoint(name: Source, models: Models, behaviours: list[Behaviour]) -> CheckpointLikelihood:
    checkpoint = find_checkpoint(str(name), models.stage.tuned.parent)
    model = load_for_inference(checkpoint, models.model_settings, models.encoder)
    return summarise_checkpoint(Path(name).name, measure(model, [it.transcript for it in behaviours]))


def _trainer_checkpoints(stage: Stage) -> list[Path]:
    """The `checkpoint-N` folders that lead up to the tuned model, thinned evenly."""
    last, first = step_of(stage.tuned.folder), step_of(stage.base.folder) if stage.base else None
    folder = stage.tuned.folder if last is None else stage.tuned.folder.parent
    found = [
        path
        for path in saved_steps(folder)
        if (first or -1) < (step_of(path) or 0) < (last or np.inf) and any(path.glob("*model*.safetensors"))
    ]
    return found[:: -(-len(found) // MAX_CHECKPOINTS) or 1]
