"""`export_arms`: the corpora of a verification, to be trained on elsewhere."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from attribution.core.files import new_folder
from attribution.core.runner import Runner
from attribution.cures.remedies.remedy import RemedyName
from attribution.cures.retraining.experiment import Experiment
from attribution.cures.retraining.trainers import write_data
from attribution.cures.selection import IdsLike, Selection
from attribution.cures.writing.destinations import Destination
from attribution.indexing.options import Source
from attribution.models.models import Models
from attribution.store.home import HomeLike
from attribution.store.stored_run import LATEST, StoredRun


def export_arms(
    run: str = LATEST,
    *,
    output: Source,
    remedy: RemedyName | None = None,
    replace: Mapping[str, str] | None = None,
    causes: Sequence[int] = (),
    ids: IdsLike | None = None,
    top: int | None = None,
    where: str | None = None,
    seeds: int = 1,
    subsample: int | None = None,
    home: HomeLike = None,
) -> list[Path]:
    """Writes each arm's corpus into `output/ARM/data`. Train each into `output/ARM/model`, then `verify`."""
    stored, selection = StoredRun.named(run, home), Selection(causes, ids, top, where)
    experiment = Experiment(
        stored, Models(stored.settings), selection, seeds, subsample, Runner(), remedy, replace
    )
    destination = Destination(Path(output).expanduser().absolute(), experiment.settings, stored.home)
    with new_folder(destination.path) as folder:
        for arm in experiment.arms:
            write_data(experiment.settings, arm, folder / arm.label)
            (folder / arm.label / "fingerprint").write_text(experiment.name(arm))
        destination.check(folder)
    return [destination.path / arm.label for arm in experiment.arms]
