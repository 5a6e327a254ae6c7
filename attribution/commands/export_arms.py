"""`export_arms`: the corpora of a verification, to be trained on elsewhere."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from attribution.core.files import new_folder
from attribution.cures.complaint import Complaint
from attribution.cures.remedies.choice import RemedyOptions
from attribution.cures.remedies.remedy import RemedyName
from attribution.cures.retraining.experiment import Design, Experiment, refuse_untestable
from attribution.cures.retraining.trainers import write_data
from attribution.cures.selection import IdsLike, Selection
from attribution.cures.writing.corpus_copies import corpus_settings
from attribution.cures.writing.destinations import Destination
from attribution.indexing.options import Source
from attribution.store.home import HomeLike
from attribution.store.stored_run import LATEST, StoredRun


def export_arms(
    run: str = LATEST,
    *,
    output: Source,
    remedy: RemedyName | None = None,
    replace: Mapping[str, str] | None = None,
    writer: str | None = None,
    endpoint: str | None = None,
    causes: Sequence[int] = (),
    ids: IdsLike | None = None,
    top: int | None = None,
    where: str | None = None,
    seeds: int = 1,
    subsample: int | None = None,
    home: HomeLike = None,
) -> list[Path]:
    """Writes the corpus of each of `verify`'s arms, for training elsewhere.

    Args:
        output: A new folder. Train each `output/ARM/data` into `output/ARM/model`, then give the folder to
            `verify` as `trained`. The other arguments are those of `verify`, and must be the same there.

    Returns:
        The arms' folders.
    """
    options, design = RemedyOptions(remedy, replace, writer, endpoint), Design(seeds, subsample)
    stored = StoredRun.named(run, home)
    accused = Selection(causes, ids, top, where).to_test(stored)
    complaint = Complaint(stored, corpus_settings(stored), accused)
    refuse_untestable(complaint)
    experiment = Experiment(complaint, options.chosen(complaint), design)
    destination = Destination(Path(output).expanduser().absolute(), complaint.settings, stored.home)
    with new_folder(destination.path) as folder:
        for arm in experiment.arms:
            write_data(complaint.settings, arm, folder / arm.label)
            (folder / arm.label / "fingerprint").write_text(experiment.name(arm))
        destination.check(folder)
    return [destination.path / arm.label for arm in experiment.arms]
