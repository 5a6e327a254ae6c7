"""`index`: builds a home's index from its corpus, and publishes it."""

import logging
import shutil
from collections.abc import Sequence
from functools import partial
from typing import Unpack

from attribution.core.files import full_disk_as_os_error, new_folder, new_id
from attribution.core.runner import Runner
from attribution.corpus.prompts import read_prompts
from attribution.corpus.report import Report
from attribution.indexing.builder import Builder
from attribution.indexing.devices import spread_shards
from attribution.indexing.fitted_nla import fit_nla, fitting_minutes
from attribution.indexing.options import IndexOptions, Source, settings_for
from attribution.indexing.recorded import at_latest
from attribution.indexing.watching import failure_reason, trace_watched
from attribution.models.interpolation import TUNED
from attribution.models.models import ModelCache, Models
from attribution.nla.lookup import NO_NLA, find_nla
from attribution.store.build import Build
from attribution.store.home import Home, HomeLike
from attribution.store.locks import only_build
from attribution.store.manifest import DOCUMENTS_FILE, Counts, IndexSettings, Manifest, current_manifest
from attribution.store.pruning import prune
from attribution.store.stamps import refuse_own_files
from attribution.store.watched import WatchResult

logger = logging.getLogger(__name__)


class BuildSummary(Counts):
    build_id: str
    training: str
    """Says which training settings were taken from which trainer's record, or that they are assumed."""
    notices: tuple[str, ...]
    watched: tuple[WatchResult, ...]


def index(
    corpora: Source | Sequence[Source] = (),
    *,
    home: HomeLike = None,
    refit: bool = False,
    allow_shrink: bool = False,
    runner: Runner | None = None,
    cache: ModelCache | None = None,
    **options: Unpack[IndexOptions],
) -> BuildSummary:
    """Builds the home's index, doing only the work that its earlier builds have not.

    If no NLA fits the model, it then fits one for the base, unless `nla` is "none".

    Args:
        corpora: Files, folders, patterns or data sets. The default is the home's.
        refit: Fits the whitening again, and so redoes the sketches.
        allow_shrink: Accepts a corpus that has lost documents which the model was trained on.
        options: The command's other flags. The home records them.

    Returns:
        The build's id, its counts and its notices.
    """
    place, runner, cache = Home.at(home), runner or Runner(), cache or ModelCache()
    minutes = fitting_minutes()
    if (prompts := options.get("audit")) and prompts != "none":
        read_prompts(prompts)  # Refused now, rather than every night.
    if not place.exists:  # So that a typing mistake leaves no home.
        _checked_models(at_latest(settings_for(home, corpora, options)).settings, cache)
    with full_disk_as_os_error(), only_build(place.create(), runner.progress):
        # Settings are read under the lock, since a build that we waited for may have changed them.
        refuse_own_files(place, wanted := settings_for(home, corpora, options))
        training, previous = at_latest(wanted), current_manifest(place)
        settings = training.settings
        logger.warning("%s", training.line)
        manifest = _publish(place, settings, previous, runner, cache, refit, allow_shrink)
        prune(place, settings.keep_builds, spared=[m.build_id for m in (manifest, previous) if m])
        previous_documents = previous.intact_file(place, DOCUMENTS_FILE) if previous else None
        build = Build(place, manifest)
        fitted = fit_nla(build, cache.get(settings, manifest.fingerprints), minutes, runner)
        watched = trace_watched(build, previous_documents, partial(_trace, place, runner, cache))
        audited = [_audit(settings.audit, place, runner, cache)] if settings.audit else []
    return BuildSummary(
        build_id=manifest.build_id,
        training=training.line,
        notices=(*training.notices, *manifest.notices, *fitted, *audited),
        watched=tuple(watched),
        **manifest.counts.model_dump(),
    )


def _publish(
    home: Home,
    settings: IndexSettings,
    previous: Manifest | None,
    runner: Runner,
    cache: ModelCache,
    refit: bool,
    allow_shrink: bool,
) -> Manifest:
    """Makes a new build and switches the home to it. Readers see no change until the switch."""
    models, build_id = _checked_models(settings, cache), new_id()
    shutil.rmtree(home.scratch / "build", ignore_errors=True)  # Left by a build that was killed.
    with (
        new_folder(home.builds / build_id, scratch_in=home.scratch / "build") as folder,
        spread_shards(runner, settings.execution) as spread,
    ):
        manifest = Builder(home, settings, previous, models, spread, folder).fill(
            build_id, refit, allow_shrink
        )
    home.switch_to(build_id)
    return manifest


def _checked_models(settings: IndexSettings, cache: ModelCache) -> Models:
    models = cache.get(settings)
    if settings.nla not in (None, NO_NLA):
        find_nla(settings.nla, models.model.at(TUNED))
    return models


def _trace(
    home: Home, runner: Runner, cache: ModelCache, report: Report, top: int
) -> tuple[str, dict[str, str]]:
    from attribution.commands.trace import trace  # Slow to import, and most builds need none of it.

    run = trace(report, home=home.path, top=top, runner=runner, cache=cache)
    return run.run_id, {candidate.doc_id: candidate.content_hash for candidate in run.candidates}


def _audit(prompts: str, home: Home, runner: Runner, cache: ModelCache) -> str:
    """Runs an audit with traces, and returns a notice of its result or its failure."""
    from attribution.commands.audit import audit

    try:
        result = audit(prompts, trace=True, home=home.path, runner=runner, cache=cache)
    except Exception as error:  # The build is published all the same.
        return f"The audit failed. {failure_reason(error)}"
    return f"The audit drafted and traced {len(result.drafts)} reports: {result.page}"
