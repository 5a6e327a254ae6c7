"""Fitting a whitening, once, on a few hundred documents chosen by hash."""

import shutil
from pathlib import Path

import torch
from torch import Tensor

from attribution.core.errors import InputError
from attribution.core.files import new_folder
from attribution.core.progress import Advance, Progress
from attribution.gradients.projection import Projector
from attribution.gradients.tracking import untracked_weights
from attribution.gradients.whitening import Whitening
from attribution.models.interpolation import MIDPOINT
from attribution.models.models import Models
from attribution.sketches.sketching import cut_into_shards, project_documents, store_sketches
from attribution.store import database
from attribution.store.contents import Contents, read_contents
from attribution.store.database import parquet, quoted
from attribution.store.home import Home
from attribution.store.manifest import IndexSettings
from attribution.store.segments import Segments, write_segment
from attribution.store.whitenings import StoredWhitening


def fit_whitening(
    home: Home,
    stored: StoredWhitening,
    documents: Path,
    models: Models,
    settings: IndexSettings,
    progress: Progress,
) -> int:
    """Fits and saves the whitening, and the reference sketches that come free. Returns their number."""
    shutil.rmtree(stored.folder, ignore_errors=True)  # A folder that exists here is damaged.
    unfinished = home.scratch / f"whitening-{stored.folder.name}"
    with new_folder(stored.folder, scratch_in=home.scratch) as folder:
        fresh = StoredWhitening(folder)
        _choose_reference(documents, settings.sketching.reference_documents, fresh.reference)
        if not (contents := read_contents(fresh.reference)):
            raise InputError(
                "No document has a token to train on. See `attribution preview`; "
                "--train-on all or a larger --max-length may mend it."
            )
        with (
            models.model.allowing_int8(MIDPOINT, backward=True) as model,
            progress("Fitting the whitening", len(contents)) as advance,
        ):
            projector = Projector(model, settings=settings.sketching)
            projected = _project_in_shards(projector, contents, settings.shard_tokens, unfinished, advance)
        whitening = Whitening.fit(projected, settings.sketch_width, settings.sketching.damping)
        whitening.save(fresh.matrices)
        silent = [
            name
            for name, size in zip(projector.layers, whitening.left.abs().sum((1, 2)), strict=True)
            if not size
        ]
        fresh.untracked.write_text("\n".join(untracked_weights(projector.model) + silent))
        store_sketches(home.sketches / fresh.seal(), list(contents), whitening.sketch(projected))
    shutil.rmtree(unfinished, ignore_errors=True)
    return len(contents)


def _project_in_shards(
    projector: Projector, contents: Contents, shard_tokens: int, folder: Path, advance: Advance
) -> Tensor:
    """Projected gradients, [documents, layers, side, side]. Shards are saved, so a stopped fit resumes."""
    shape = len(projector.layers), projector.side, projector.side
    projected = {
        key: torch.tensor(vector).view(shape)
        for segment in Segments.intact_in(folder).segments
        for key, vector in zip(segment.keys.to_pylist(), segment.vectors, strict=True)
        if key in contents
    }
    advance(len(projected))
    left = {key: parts for key, parts in contents.items() if key not in projected}
    shards = cut_into_shards(left, projector.model.encoder, shard_tokens)
    for shard in shards:
        gradients = project_documents(projector, shard, advance).cpu()
        if shard is not shards[-1]:
            write_segment(folder, list(shard), gradients.flatten(1).numpy())
        projected |= zip(shard, gradients, strict=True)
    return torch.stack([projected[key] for key in contents]).to(projector.model.device)


def reference_overlap(documents: Path, stored: StoredWhitening, count: int) -> float:
    """The overlap of the stored reference documents with today's choice, which estimates the corpora's."""
    with database.cursor() as connection:
        return (
            connection.sql(
                f"""SELECT count_if(fitted AND chosen) / greatest(count(fitted), count(chosen))
            FROM (SELECT content_hash, true AS fitted FROM {parquet(stored.reference)})
            FULL JOIN (SELECT content_hash, true AS chosen FROM ({_lowest_hashes(documents, count)}))
            USING (content_hash)"""
            ).fetchall()[0][0]
            or 0.0
        )


def _lowest_hashes(documents: Path, count: int) -> str:
    return f"""SELECT DISTINCT content_hash FROM {parquet(documents)} WHERE trained_tokens > 0
        ORDER BY content_hash LIMIT {count}"""


def _choose_reference(documents: Path, count: int, destination: Path) -> None:
    with database.cursor() as connection:
        connection.execute(
            f"""COPY (
                SELECT DISTINCT content_hash, content::VARCHAR AS content, tokens FROM {parquet(documents)}
                WHERE content_hash IN ({_lowest_hashes(documents, count)}) ORDER BY content_hash
            ) TO {quoted(destination)} (FORMAT parquet, COMPRESSION zstd)"""
        )
