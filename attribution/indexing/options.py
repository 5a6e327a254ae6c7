"""The options of `index`, and how they amend the settings that a home has recorded."""

import os
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from pydantic import ValidationError

from attribution.checkpoints.checkpoint import absolute_name
from attribution.core.errors import InputError
from attribution.core.frozen import Frozen
from attribution.core.runner import Execution, Executor
from attribution.core.settings import LossSettings, ModelSettings, Precision, Quantize, TrainOn
from attribution.corpus.reading import ReadOptions, absolute_source
from attribution.indexing.recorded import informed
from attribution.store.home import Home, HomeLike
from attribution.store.manifest import NO_RECORD, IndexSettings, current_manifest

Source = str | os.PathLike[str]

GROUPS: dict[str, type[Frozen]] = {
    "model": ModelSettings,
    "reading": ReadOptions,
    "loss": LossSettings,
    "execution": Execution,
}
PLACES = {"model", "base", "nla", "embedder", "audit", "trainer_record"}
FROM_RECORD = {*LossSettings.model_fields, "base", "quantize", "columns", "trainer"}
"""The options that a trainer's record may fill in."""
OF_ONE_MODEL = {"base": None, "quantize": "none", "trust_remote_code": False, "batch_tokens": None}
RESETS = {
    "base": "auto",
    "nla": "auto",
    "max_length": 0,
    "batch_tokens": 0,
    "chat_template": "",
    "trained_where": "auto",
    "audit": "none",
    "ray_address": "local",
    "workers": 0,
    "devices": "auto",
    "trainer_record": "auto",
    "after": "auto",
}
"""The value that puts an option back to its default."""


class IndexOptions(TypedDict, total=False):
    """The flags of `attribution index`. An option that is left out, or None, keeps its recorded value."""

    model: Source | None
    base: Source | None
    nla: Source | None
    embedder: Source | None
    sketch: bool | None
    sketch_width: int | None
    sketching: dict[str, float] | None
    """Fields of `SketchSettings`. It alone has no flag."""
    shard_tokens: int | None
    trained_where: str | None
    always_allow_shrink: bool | None
    audit: Source | None
    keep_builds: int | None
    executor: Executor | None
    ray_address: str | None
    workers: int | None
    devices: str | None
    precision: Precision | None
    quantize: Quantize | None
    trust_remote_code: bool | None
    batch_tokens: int | None
    train_on: TrainOn | None
    chat_template: str | None
    template_arguments: dict[str, Any] | None
    max_length: int | None
    trainer_record: Source | None
    after: str | None
    columns: dict[str, str] | None
    split: str | None
    revision: str | None
    subset: str | None
    encoding: str | None
    text_unit: Literal["paragraph", "line", "file"] | None
    skip_invalid: bool | None


def settings_for(home: HomeLike, corpora: Source | Sequence[Source], options: IndexOptions) -> IndexSettings:
    manifest = current_manifest(Home.at(home))
    listed = [corpora] if isinstance(corpora, str | os.PathLike) else corpora
    return amend(manifest.settings if manifest else None, [os.fspath(source) for source in listed], options)


def settings_for_model(
    home: HomeLike, corpora: Source | Sequence[Source], options: IndexOptions
) -> IndexSettings:
    """Settings for a command that builds nothing. The home's corpus and template apply only to its model."""
    settings, manifest = settings_for(home, corpora, options), current_manifest(Home.at(home))
    if manifest and manifest.settings.model.model != settings.model.model:
        settings = amend(None, settings.corpora if corpora else [], options)
    return settings if settings.settled else informed(settings).settings


def amend(recorded: IndexSettings | None, corpora: Sequence[str], options: IndexOptions) -> IndexSettings:
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    given |= {name: absolute_name(str(given[name])) for name in PLACES & given.keys()}
    if given.get("ray_address") or given.get("workers"):
        given.setdefault("executor", "ray")
    if given.get("devices", "auto") != "auto" and given.setdefault("executor", "local") == "ray":
        raise InputError("Ray chooses its own GPUs. Give either --devices or Ray's flags.")
    sources = tuple(map(absolute_source, corpora))
    # Settings recorded for another model, or for other files, would be silently wrong for these.
    other_model = not recorded or given.get("model", recorded.model.model) != recorded.model.model
    other_files = not recorded or bool(sources and not set(sources) & set(recorded.corpora))
    values: dict[str, Any] = {"corpora": (), **{group: {} for group in GROUPS}}
    by_user: set[str] = set()
    values |= recorded.model_dump(include={"keep_builds", "execution"}) if recorded else {}
    if recorded and not (other_model and other_files):
        values = recorded.model_dump()
        by_user = _set_by_user(recorded)
        if other_model:
            values["model"] |= OF_ONE_MODEL
            values |= {"trained_where": None, "trainer_record": None, "after": None}
            by_user -= OF_ONE_MODEL.keys()
        if other_files:
            values["reading"] = {"trainer": recorded.reading.trainer}
            by_user -= {"columns"}
    asks_for_record = "trainer_record" in given
    if asks_for_record and given["trainer_record"] != NO_RECORD:
        by_user -= LossSettings.model_fields.keys()
    by_user |= FROM_RECORD & given.keys()
    values["given"] = sorted(by_user - ({"base"} if given.get("base") == RESETS["base"] else set()))
    values["settled"] = bool(recorded and recorded.settled) and not (other_model or asks_for_record)
    if "template_arguments" in given and (today := values["loss"].get("template_arguments", {}).get("today")):
        given["template_arguments"] = {"today": today} | given["template_arguments"]
    values["corpora"] = sources or values["corpora"]
    for name, value in given.items():
        group = next((values[key] for key, kind in GROUPS.items() if name in kind.model_fields), values)
        group[name] = None if name in RESETS and value == RESETS[name] else value
    if "model" not in values["model"]:
        raise InputError("No model was named, and this home has recorded none. Give --model.")
    try:
        return IndexSettings.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        flag = str(fault["loc"][-1]).replace("_", "-")
        raise InputError(f"--{flag}: {fault['msg']}. See `attribution index --help`.") from error


def _set_by_user(recorded: IndexSettings) -> set[str]:
    if recorded.given is not None:
        return set(recorded.given)
    groups = recorded.model, recorded.reading, recorded.loss
    return FROM_RECORD & {name for group in groups for name in group.model_dump(exclude_defaults=True)}
