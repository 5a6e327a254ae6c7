"""`clean`: a run's corpus with its causes dropped or changed."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from attribution.cures.complaint import Complaint
from attribution.cures.remedies.choice import RemedyOptions
from attribution.cures.remedies.remedy import RemedyName
from attribution.cures.selection import IdsLike, Selection
from attribution.cures.writing.changes import refuse_changes
from attribution.cures.writing.cleaning import Cleaning, write_cleaned
from attribution.cures.writing.corpus_copies import corpus_settings, latest_build
from attribution.cures.writing.destinations import Destination
from attribution.indexing.options import Source
from attribution.store.home import HomeLike
from attribution.store.stored_run import LATEST, StoredRun

logger = logging.getLogger(__name__)


def clean(
    run: str = LATEST,
    *,
    output: Source | None = None,
    remedy: RemedyName | None = None,
    replace: Mapping[str, str] | None = None,
    writer: str | None = None,
    endpoint: str | None = None,
    causes: Sequence[int] = (),
    sources: Sequence[str] = (),
    ids: IdsLike | None = None,
    top: int | None = None,
    where: str | None = None,
    skip_invalid: bool = False,
    home: HomeLike = None,
) -> Cleaning:
    """Writes the corpus to a new folder with a remedy applied: by default, without the accused documents.

    Args:
        run: A run's id, or "latest".
        output: The new folder. The default is `cleaned-RUN`.
        remedy: `drop`, `mask`, `edit`, `balance` or `flip`.
        replace: For `edit`, maps each old text to its replacement.
        writer: A chat model, local or at `endpoint`, that edits or writes counter-examples.
        causes: With `ids`, `top` and `where`, selects documents in place of the accused. Those that `review`
            rejected are always spared.
        sources: Sources whose documents are all treated. Given alone, they take the place of the accused.
        skip_invalid: Whether to copy unreadable records unchanged, instead of refusing them.

    Returns:
        The files written, and the counts for each.
    """
    options = RemedyOptions(remedy, replace, writer, endpoint)
    stored, selection = StoredRun.named(run, home), Selection(causes, ids, top, where)
    if sources and selection.is_default:
        chosen = upcoming = frozenset[str]()
    else:
        chosen = selection.to_clean(stored)
        upcoming = selection.upcoming(stored) - chosen
    settings = corpus_settings(stored, skip_invalid)
    folder = Path(output or f"cleaned-{stored.run_id}").expanduser().absolute()
    destination = Destination(folder, settings, stored.home)
    refuse_changes(stored, latest_build(stored, settings), settings, {*chosen, *upcoming})
    complaint = Complaint(stored, settings, chosen, sources, upcoming)
    if (change := options.chosen(complaint)).name != "drop":
        logger.warning("Writing the corpus %s.", change.description)
    if change.name == "mask" and not settings.reading.trainer:
        logger.warning("In JSON, such turns get `weight: 0`. If your trainer ignores that, use `cure`.")
    return write_cleaned(complaint, change, destination)
