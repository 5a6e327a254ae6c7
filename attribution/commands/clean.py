"""`clean`: a run's corpus with its causes dropped or changed."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from attribution.behaviour.verdict import BLAMES_DATA
from attribution.core.errors import InputError
from attribution.corpus.document import Document
from attribution.cures.remedies.choice import choose_remedy
from attribution.cures.remedies.remedy import RemedyName
from attribution.cures.samples import Samples
from attribution.cures.selection import IdsLike, Selection
from attribution.cures.writing.changes import refuse_changes
from attribution.cures.writing.cleaning import Cleaning, write_cleaned
from attribution.cures.writing.corpus_copies import corpus_settings, latest_build
from attribution.cures.writing.destinations import Destination
from attribution.indexing.live_corpus import current_documents
from attribution.indexing.options import Source
from attribution.store.home import HomeLike
from attribution.store.stored_run import LATEST, StoredRun
from attribution.store.tables.of_runs import CANDIDATES, CHECKS

logger = logging.getLogger(__name__)


def clean(
    run: str = LATEST,
    *,
    output: Source | None = None,
    remedy: RemedyName | None = None,
    replace: Mapping[str, str] | None = None,
    causes: Sequence[int] = (),
    sources: Sequence[str] = (),
    ids: IdsLike | None = None,
    top: int | None = None,
    where: str | None = None,
    skip_invalid: bool = False,
    home: HomeLike = None,
) -> Cleaning:
    """Writes the corpus to a new folder with some documents cured: by default, those that the run accuses.

    `remedy` is `drop`, the default, `edit` or `flip`. `replace` gives an edit's new text, by the old.
    `causes`, `ids`, `top` and `where` choose among the run's documents, as a `Selection` does. `sources` go
    whole, besides. What `review` rejected always stays. `skip_invalid` copies bad records as they are.
    """
    stored, selection = StoredRun.named(run, home), Selection(causes, ids, top, where)
    chosen = set() if sources and selection.is_default else selection.contents(stored)
    [check] = stored.rows(CHECKS)
    if selection.is_default and not sources and check["verdict"] in BLAMES_DATA:
        upcoming = {row["content_hash"] for row in stored.rows(CANDIDATES) if row["stance"] == "upcoming"}
        chosen |= upcoming - stored.rejected
    if not chosen and not sources:
        why = "is left with nothing to remove" if stored.rejected else "accuses no document"
        raise InputError(f"Run {stored.run_id} {why}. Name what to remove with --top, --ids or --source.")
    settings = corpus_settings(stored, skip_invalid)
    folder = Path(output or f"cleaned-{stored.run_id}").expanduser().absolute()
    destination = Destination(folder, settings, stored.home)
    refuse_changes(stored, latest_build(stored, settings), settings, chosen)

    def is_chosen(document: Document) -> bool:
        return document.content_hash in chosen or document.source in sources

    documents = partial(current_documents, settings)
    cure = choose_remedy(remedy, replace, lambda: Samples.draw(documents, is_chosen, stored.report.examples))
    if cure.name == "edit":
        logger.warning("Writing the corpus %s.", cure.description)
    return write_cleaned(settings, chosen, sources, destination, cure, spared=stored.rejected)
