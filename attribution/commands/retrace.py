"""Traces what is left of a behaviour in the model retrained with a remedy."""

from pathlib import Path
from typing import Any

from attribution.commands.index import index
from attribution.commands.trace import trace
from attribution.core.files import new_id
from attribution.cures.retraining.experiment import Experiment
from attribution.cures.retraining.trainers import write_data
from attribution.cures.retraining.verification import Verification
from attribution.models.models import ModelCache
from attribution.store.home import Home
from attribution.store.stored_run import StoredRun


def retrace(experiment: Experiment, result: Verification, **tracing: Any) -> StoredRun:
    """Indexes the remedy's model and corpus in a new home, and traces the report with options `tracing`."""
    complaint, settings = experiment.complaint, experiment.complaint.settings
    folder = complaint.run.folder / f"again-{new_id()}"
    # The folder is hidden, so that no corpus's pattern matches it.
    data = write_data(settings, experiment.arms[1], folder / ".corpus")
    options: dict[str, Any] = (
        settings.model.model_dump()
        | settings.loss.model_dump()
        | {"model": result.arms[1].folders[0], "base": experiment.base.name}
    )
    options |= settings.reading.model_dump(exclude={"split", "revision", "subset"})
    nla = settings.nla
    if not nla and (used := complaint.run.row["nla"]):
        fitted = complaint.run.home.nlas / Path(used).name  # Which the new home would have to fit again.
        nla = str(fitted) if fitted.is_dir() else None
    options |= {"embedder": settings.embedder, "nla": nla, "sketch": settings.sketch}
    options["chat_template"] = complaint.models.encoder.renderer.template
    complaint.models.unload()
    cache, home = ModelCache(), folder / "home"
    index(data, home=home, runner=complaint.runner, cache=cache, **options)
    run = trace(complaint.run.report, home=home, runner=complaint.runner, cache=cache, **tracing)
    return StoredRun(Home.at(home), run.run_id)
