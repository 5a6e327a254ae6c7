"""Sizes and times of a build's inputs. They hint that a build is stale; a rebuild goes by content alone."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from attribution.core.errors import InputError
from attribution.core.fingerprints import fingerprint
from attribution.corpus import sources
from attribution.corpus.reading import read_corpus
from attribution.corpus.sources import is_hub_name
from attribution.store.home import FOLDERS, MARKER_FILE, Home
from attribution.store.manifest import IndexSettings, Manifest


def check_sources(settings: IndexSettings) -> None:
    """Refuses a missing source, without reading any."""
    with muted_sources():
        read_corpus(settings.corpora, settings.reading)


def refuse_own_files(home: Home, settings: IndexSettings) -> None:
    """Refuses a folder or a pattern that takes in the home, whose tables repeat the corpus."""
    own = (str(home.path / MARKER_FILE), *(f"{home.path / name}/" for name in FOLDERS))
    for source in (source for source in settings.corpora if not is_hub_name(source)):
        with muted_sources():
            files = [
                file for file in sources.source_files(source, settings.reading.split) if str(file) != source
            ]
        if inside := [file for file in files if str(file).startswith(own)]:
            raise InputError(
                f"The corpus {source} takes in {inside[0]}, which is one of the home's own files. "
                "Name the corpus more narrowly, or move the home out of it."
            )


def stamp_inputs(settings: IndexSettings) -> dict[str, str]:
    """For each source and model folder on this machine."""
    return {name: _stamp(name, settings) for name in _local_inputs(settings)}


def changed_inputs(manifest: Manifest) -> list[str]:
    def unchanged(name: str) -> bool:
        try:
            return _stamp(name, manifest.settings) == manifest.stamps[name]
        except (InputError, OSError):
            return False

    return [name for name in manifest.stamps if not unchanged(name)]


def corpus_notices(manifest: Manifest) -> list[str]:
    """For whoever searches a build whose sources have moved on."""
    return [
        f"{name} has been changed or removed since it was indexed, so these are its documents as they were "
        "then. Run `attribution index` to bring the build up to date."
        for name in changed_inputs(manifest)
        if name in manifest.settings.corpora
    ]


def _local_inputs(settings: IndexSettings) -> list[str]:
    models = filter(None, [settings.model.model, settings.model.base, settings.embedder])
    return [
        *(source for source in settings.corpora if not is_hub_name(source)),
        *(name for name in models if Path(name).is_dir()),
    ]


def _stamp(name: str, settings: IndexSettings) -> str:
    if name in settings.corpora:
        with muted_sources():
            files = sources.source_files(name, settings.reading.split)
    else:
        files = sorted(path for path in Path(name).iterdir() if path.is_file())
    return fingerprint([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files])


@contextmanager
def muted_sources() -> Iterator[None]:
    """Reading the corpus gives the same notices, and once is enough."""
    logger = logging.getLogger(sources.__name__)
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before
