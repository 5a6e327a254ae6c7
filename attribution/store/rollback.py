"""Going back to a build that is still kept."""

from attribution.core.errors import InputError
from attribution.core.progress import Progress, no_progress
from attribution.store.build import Build
from attribution.store.home import Home, HomeLike
from attribution.store.locks import only_build
from attribution.store.manifest import Manifest, kept_manifests


def rollback(build_id: str | None = None, *, home: HomeLike = None, progress: Progress = no_progress) -> str:
    """Makes a build current, by default the one before the current one, and returns its id."""
    place = Home.at(home).open()
    with only_build(place, progress):
        manifest = _choose(place, build_id)
        Build(place, manifest).verify()
        place.switch_to(manifest.build_id)
    return manifest.build_id


def _choose(home: Home, build_id: str | None) -> Manifest:
    kept = {manifest.build_id: manifest for manifest in kept_manifests(home)}
    if not kept:
        raise home.unbuilt()
    if build_id is not None:
        if build_id not in kept:
            raise InputError(f"{home.path} keeps no build {build_id}. Name one of {', '.join(kept)}.")
        return kept[build_id]
    current = kept.get(home.current_build_id() or "")  # Its manifest may be the very thing that is damaged.
    for manifest in kept.values():
        if not current or manifest.created_at < current.created_at:
            return manifest
    raise InputError(f"{home.path} keeps no build older than the current one. See `attribution status`.")
