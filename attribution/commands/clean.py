"""`clean`: a run's corpus without its causes."""

from collections.abc import Sequence
from pathlib import Path

from attribution.causes.cleaning import Cleaning, write_cleaned
from attribution.core.errors import InputError
from attribution.indexing.options import Source
from attribution.store.home import HomeLike
from attribution.store.stored_run import LATEST, StoredRun
from attribution.store.tables.of_runs import CANDIDATES


def clean(
    run: str = LATEST,
    *,
    output: Source | None = None,
    causes: Sequence[int] = (),
    sources: Sequence[str] = (),
    home: HomeLike = None,
) -> Cleaning:
    """Writes the corpus to a new folder without these causes and sources; by default, without any cause."""
    stored = StoredRun.named(run, home)
    accused = stored.accused(causes) if causes or not sources else set()
    if not causes and not sources:
        accused |= {row["content_hash"] for row in stored.rows(CANDIDATES) if row["stance"] == "upcoming"}
    if not accused and not sources:
        raise InputError(f"Run {stored.run_id} accuses no document. Name what to remove with --source.")
    destination = Path(output or f"cleaned-{stored.run_id}").expanduser().absolute()
    if inside := [
        c for c in stored.settings.corpora if destination.resolve().is_relative_to(Path(c).resolve())
    ]:
        raise InputError(f"{destination} lies in the corpus {inside[0]}. Give --output a folder outside it.")
    return write_cleaned(stored.settings, accused, sources, destination)
