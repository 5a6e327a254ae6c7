"""Links a build to those of the stages of training before it, such as SFT before DPO."""

from collections.abc import Sequence
from contextlib import suppress

from safetensors.torch import load_file

from attribution.checkpoints.checkpoint import Checkpoint, Stage, find_stage
from attribution.core.errors import InputError
from attribution.store.home import Home
from attribution.store.manifest import NO_STAGE, Manifest, kept_manifests


def earlier_stages(home: Home, after: str | None, stage: Stage) -> list[Manifest]:
    """Earlier stages' builds, in order. The last is `after`, or else the newest build of the base model."""
    kept = {manifest.build_id: manifest for manifest in kept_manifests(home)}
    if after == NO_STAGE:
        return []
    if after and after not in kept:
        raise InputError(f"--after {after}: this home keeps no such build. See `attribution status`.")
    others = (manifest for manifest in kept.values() if manifest.tuned != stage.tuned.fingerprint)
    before = kept[after] if after else next((it for it in others if _ended_at(it, stage.base)), None)
    return [*(kept[name] for name in before.earlier if name in kept), before] if before else []


def describe_stages(earlier: Sequence[Manifest]) -> list[str]:
    models = ", then ".join(manifest.settings.model.model for manifest in earlier)
    return [f"A trace also checks the earlier training of {models}, and ranks the stage to blame."] * bool(
        earlier
    )


def _ended_at(manifest: Manifest, base: Checkpoint | None) -> bool:
    if not base or manifest.tuned == base.fingerprint:
        return bool(base)
    with suppress(InputError):  # Its model may be long gone.
        tuned = find_stage(manifest.settings.model).tuned if base.parent else None
        return bool(tuned and tuned.fingerprint == manifest.tuned and _is_copy(base, tuned))
    return False


def _is_copy(one: Checkpoint, other: Checkpoint) -> bool:
    """Whether two adapters are equal in bf16. A trainer may re-save its starting one in another dtype."""
    if not one.parent or not other.parent or one.parent.fingerprint != other.parent.fingerprint:
        return False
    ours, theirs = (load_file(adapter.weight_files[0]) for adapter in (one, other))
    return ours.keys() == theirs.keys() and all(
        ours[key].bfloat16().equal(theirs[key].bfloat16()) for key in ours
    )
