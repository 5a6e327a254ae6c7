"""The NLA that `index` fits for a base model that has none."""

import heapq
import logging

import torch

from attribution.checkpoints.checkpoint import Checkpoint
from attribution.core.environment import amount_from_environment
from attribution.core.files import new_folder
from attribution.core.fingerprints import fingerprint
from attribution.core.runner import Runner
from attribution.indexing.watching import failure_reason
from attribution.models.interpolation import BASE, TUNED
from attribution.models.models import Models
from attribution.nla.lookup import find_nla, fitted_folder, is_known
from attribution.nla.training.pipeline import MAX_DOCUMENTS, may_train_on, new_card, run_stages
from attribution.nla.training.samples import Source
from attribution.nla.training.settings import NlaSettings
from attribution.nla.training.stages import Stages
from attribution.nla.training.workspace import Workspace
from attribution.store.build import Build

logger = logging.getLogger(__name__)

MINUTES_VARIABLE = "ATTRIBUTION_NLA_MINUTES"
FITTING = (
    "The index is ready. Fitting an NLA for %s, once for all its fine-tunes in this home: "
    "a budget of %g minutes, and it carries on if interrupted. `--nla none` skips it."
)


def fitting_minutes() -> float:
    return amount_from_environment(MINUTES_VARIABLE, NlaSettings().minutes, "minutes", "no NLA")


def fit_nla(build: Build, models: Models, minutes: float, runner: Runner) -> list[str]:
    """Fits an NLA, unless one is named, shipped or in the home. Returns a notice if the fitting failed."""
    base, settings = models.stage.base or models.stage.tuned, build.settings
    # The machine that drives a cluster may be unable to hold the model.
    if (
        settings.nla
        or not minutes
        or settings.execution.ray_address
        or is_known(base.foundation, build.home.nlas)
    ):
        return []
    try:
        if not find_nla(None, models.model.at(TUNED), build.home.nlas):
            logger.warning(FITTING, base.name, minutes)
            models.model.free_int8()
            _fit(build, models, base, NlaSettings(minutes=minutes), runner)
    except Exception as error:  # The build is published all the same.
        return [f"No NLA was fitted, so traces will have no explanations. {failure_reason(error)}"]
    return []


def _fit(build: Build, models: Models, base: Checkpoint, recipe: NlaSettings, runner: Runner) -> None:
    keys = heapq.nsmallest(MAX_DOCUMENTS, filter(may_train_on, build.keys(None).unique().to_pylist()))
    bodies = {document.content_hash: document.parts[0].body for document in build.documents(keys)}
    identity = fingerprint(base.fingerprint, models.fingerprints.encoder, keys)
    target = models.model.at(BASE if models.stage.base else TUNED)
    output = fitted_folder(base.foundation, build.home.nlas)
    with (
        torch.random.fork_rng(devices=[]),
        Workspace.beside(output, identity, runner.progress, restarts=True) as workspace,
        new_folder(output) as folder,
    ):
        documents, card = {key: Source(bodies[key]) for key in keys}, new_card(target, base, recipe)
        run_stages(Stages(target, documents, card, recipe, workspace), None, runner, folder)
