"""The NLA that `index` fits for a base model that has none."""

import logging
import math
import os

import torch

from attribution.core.errors import InputError
from attribution.core.fingerprints import fingerprint
from attribution.core.runner import Runner
from attribution.indexing.live_corpus import current_documents
from attribution.models.interpolation import BASE, TUNED
from attribution.models.models import Models
from attribution.nla.lookup import cached_folder, find_nla, is_known
from attribution.nla.training.pipeline import choose_documents, new_card, run_stages
from attribution.nla.training.readout_stages import ReadoutStages
from attribution.nla.training.settings import NlaSettings
from attribution.nla.training.workspace import Workspace
from attribution.store.files import new_folder
from attribution.store.manifest import IndexSettings

logger = logging.getLogger(__name__)

MINUTES_VARIABLE = "ATTRIBUTION_NLA_MINUTES"
FITTING = (
    "The index is ready. Fitting an NLA for %s, once for all its fine-tunes: about %g minutes at most, "
    "and it carries on if interrupted. `--nla none` skips it."
)


def fitting_minutes() -> float:
    given = os.environ.get(MINUTES_VARIABLE) or NlaSettings().minutes
    try:
        if 0 <= (minutes := float(given)) < math.inf:
            return minutes
    except ValueError:
        pass
    raise InputError(f"{MINUTES_VARIABLE} is {given!r}. Set it to a number of minutes, or to 0 for no NLA.")


def fit_nla(settings: IndexSettings, models: Models, minutes: float, runner: Runner) -> list[str]:
    """Does nothing if one is named, shipped or cached. Returns a notice if the fitting failed."""
    base = models.stage.base or models.stage.tuned
    # The machine that drives a cluster may be unable to hold the model.
    if settings.nla or not minutes or settings.execution.ray_address or is_known(base.foundation):
        return []
    if find_nla(None, models.model.at(TUNED)):
        return []
    logger.warning(FITTING, base.name, minutes)
    target, output = models.model.at(BASE if models.stage.base else TUNED), cached_folder(base.foundation)
    recipe = NlaSettings(minutes=minutes, embedder=settings.embedder)
    try:
        documents = choose_documents(current_documents(settings), least=0)
        hashes = [document.content_hash for document in documents]
        identity = fingerprint(
            base.fingerprint, models.fingerprints.encoder, models.fingerprints.embedder, hashes
        )
        with (
            torch.random.fork_rng(devices=[]),
            Workspace.beside(output, identity, runner.progress, restarts=True) as workspace,
            new_folder(output) as folder,
        ):
            stages = ReadoutStages(target, documents, new_card(target, base, recipe), recipe, workspace)
            run_stages(stages, settings.model, None, runner, folder)
    except (InputError, OSError, torch.OutOfMemoryError) as error:  # The build is published all the same.
        return [f"No NLA was fitted, so traces will have no explanations. {error}"]
    return []
