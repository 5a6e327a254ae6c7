"""Fills in a home's settings from the record that the model's trainer left, and says what it took."""

import datetime
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from attribution.checkpoints.checkpoint import at_latest_commits, find_folder, tokenizer_folders
from attribution.core.errors import InputError
from attribution.core.settings import LossSettings
from attribution.corpus.reading import first_row
from attribution.store.manifest import NO_RECORD, IndexSettings
from attribution.store.stamps import check_sources, muted_sources
from attribution.trainers.lookup import find_record
from attribution.trainers.record import TrainerRecord

MASKS = {
    "assistant": "loss on the assistant's turns",
    "last": "loss on the last reply",
    "completion": "loss on the completions",
    "all": "loss on every token",
}
CUTS = {
    "keep_start": "cut at {:,} tokens",
    "keep_end": "cut to the last {:,} tokens",
    "drop": "rows over {:,} tokens dropped",
    "share": "prompts and replies cut to {:,} tokens between them",
}
FLAGS = {"train_on": "--train-on", "chat_template": "--chat-template", "max_length": "--max-length"}
KEEPING = "Keeping this home's settings: {}."
UNREAD = "The trainer's record was not compared with them. {}"
TEMPLATE_FILES = ["chat_template.jinja", "chat_template.json", "tokenizer_config.json"]


@dataclass(frozen=True)
class Informed:
    settings: IndexSettings
    line: str
    """A line for the user: which settings were taken from which record, or that they are assumed."""
    notices: tuple[str, ...]


def record_of(settings: IndexSettings) -> TrainerRecord | None:
    """The record of the run that made the settings' model, unless they say to read none."""
    if settings.trainer_record == NO_RECORD:
        return None
    with muted_sources():
        row = first_row(settings.corpora, settings.reading)
    if "columns" in (settings.given or ()):  # The user's names for what the trainer was given.
        row |= {ours: row.pop(theirs) for ours, theirs in settings.reading.columns.items() if theirs in row}
    config = Path(settings.trainer_record) if settings.trainer_record else None
    return find_record(
        find_folder(settings.model.model, False, settings.model.commits),
        row,
        config,
        partial(_tokenizer, settings),
    )


def informed(settings: IndexSettings) -> Informed:
    """Applies the trainer's record. Flags override it, as do the settings of a model already indexed."""
    if settings.corpora:
        check_sources(settings)  # Before any model is fetched.
    try:
        record = record_of(settings)
        wanted, notices = _following(settings, record)
    except InputError as error:
        if not settings.settled:
            raise
        return Informed(settings, KEEPING.format(_describe(settings)), (UNREAD.format(error),))
    if not settings.settled:
        wanted = _with_fixed_date(wanted).model_copy(update={"settled": True})
        return Informed(wanted, _line(wanted, record), (*notices, *_date_notices(wanted)))
    settings = _with_reset_options(settings, wanted)
    if record and _undated(wanted) != _undated(settings):
        line, named = KEEPING.format(_describe(settings)), settings.trainer_record or "auto"
        disagreement = (
            f"{record.source} disagrees: {record.name} had {_describe(wanted)}. "
            f"To follow it, run `attribution index --trainer-record {named}`, which redoes the sketches."
        )
        return Informed(settings, line, (disagreement, *_date_notices(settings)))
    return Informed(settings, _line(settings, record), (*notices, *_date_notices(settings)))


def at_latest(settings: IndexSettings) -> Informed:
    """As `informed`, for whatever the hub now serves under the names of the model and its base."""
    known = informed(settings)
    commits = at_latest_commits(known.settings.model).commits
    if commits == settings.model.commits:
        return known
    model = settings.model.model_copy(update={"commits": commits})
    name = settings.model.model
    is_pushed = settings.model.commits.get(name, commits.get(name)) != commits.get(name)
    # A new commit on the hub replaces the trainer's record too.
    return informed(
        settings.model_copy(update={"model": model, "settled": settings.settled and not is_pushed})
    )


def _following(settings: IndexSettings, record: TrainerRecord | None) -> tuple[IndexSettings, list[str]]:
    given, notices = set(settings.given or ()), list(record.notices if record else ())
    loss = dict(record.loss) if record else {}
    if "chat_template" in given:
        loss.pop("raw_completions", None)
    if "train_on" in given and settings.loss.train_on not in ("assistant", "last"):
        loss = {name: value for name, value in loss.items() if name not in ("generation_markers", "contents")}
    arguments = loss.get("template_arguments", {})
    loss |= settings.loss.model_dump(include=given)
    loss["template_arguments"] = arguments | loss.get("template_arguments", {})
    reading: dict[str, Any] = {"trainer": record and record.trainer}
    if "columns" not in given:
        reading["columns"] = dict(record.columns) if record else {}
    model: dict[str, Any] = {"base": None, "quantize": (record and record.quantize) or "none"}
    if record and record.base and "base" not in given:
        try:
            find_folder(record.base, weights=False)
            model["base"] = record.base
        except InputError:
            notices.append(f"Training started from {record.base}, which is not found. Name it with --base.")
    try:
        update = {
            "loss": LossSettings.model_validate(loss),
            "reading": settings.reading.model_copy(
                update={k: v for k, v in reading.items() if k not in given}
            ),
            "model": settings.model.model_copy(update={k: v for k, v in model.items() if k not in given}),
        }
    except ValueError as error:
        source = record.source if record else settings.model.model
        raise InputError(
            f"{source} holds settings that no trainer takes. Pass --trainer-record none."
        ) from error
    return settings.model_copy(update=update), notices


def _with_reset_options(settings: IndexSettings, wanted: IndexSettings) -> IndexSettings:
    """If the home follows the record, clears options that a new flag rules out, and refills reset ones."""
    if settings.reading.trainer is None or settings.reading.trainer != wanted.reading.trainer:
        return settings
    given = set(settings.given or ())
    implied = {"chat_template": {"raw_completions"}, "train_on": {"generation_markers", "contents"}}
    loss = {name: getattr(wanted.loss, name) for flag in given & implied.keys() for name in implied[flag]}
    update = {
        "loss": settings.loss.model_copy(update=loss),
        "model": settings.model.model_copy(update={"base": settings.model.base or wanted.model.base}),
        "reading": settings.reading if settings.reading.columns else wanted.reading,
    }
    return settings.model_copy(update=update)


def _line(settings: IndexSettings, record: TrainerRecord | None) -> str:
    flags = [flag for name, flag in FLAGS.items() if name in (settings.given or ())]
    by_flags = f" (with {', '.join(flags)})" if flags else ""
    if record and "train_on" in record.loss:
        return f"From {record.name}, in {record.source}{by_flags}: {_describe(settings)}."
    why = f"{record.source} does not say what {record.name} trained on" if record else "No trainer's record"
    unset = " or ".join(flag for flag in FLAGS.values() if flag not in flags)
    remedy = f" If training differed, give {unset}." if unset else ""
    return f"{why}, so assuming{by_flags}: {_describe(settings)}.{remedy}"


def _describe(settings: IndexSettings) -> str:
    loss = settings.loss
    template = "a template of its own" if loss.chat_template else "the tokenizer's template"
    facts = [
        MASKS[loss.train_on] + " within the template's generation markers" * loss.generation_markers,
        loss.contents and "not on the template's own text",
        "no template around a prompt and its completion" if loss.raw_completions else template,
        CUTS[loss.overlong].format(loss.max_length) if loss.max_length else "nothing cut",
        *(f"{ours} from the column {theirs}" for ours, theirs in settings.reading.columns.items()),
        settings.model.base and f"starting from {settings.model.base}",
        settings.model.quantize != "none" and f"the base in {settings.model.quantize}",
    ]
    return ", ".join(fact for fact in facts if fact)


def _undated(settings: IndexSettings) -> object:
    arguments = {name: value for name, value in settings.loss.template_arguments.items() if name != "today"}
    loss = settings.loss.model_dump() | {
        "template_arguments": arguments,
        "written_arguments": 0,
        "always_ends": 0,
    }
    return loss, settings.model, settings.reading.columns


def _with_fixed_date(settings: IndexSettings) -> IndexSettings:
    """Pins the template's date to the day the model was saved, so that no document changes at midnight."""
    if "today" in settings.loss.template_arguments or not _writes_the_date(settings):
        return settings
    folder = find_folder(settings.model.model, weights=False)
    saved = min(path.stat().st_mtime for path in folder.glob("*.json"))
    arguments = settings.loss.template_arguments | {"today": datetime.date.fromtimestamp(saved).isoformat()}
    return settings.model_copy(
        update={"loss": settings.loss.model_copy(update={"template_arguments": arguments})}
    )


def _date_notices(settings: IndexSettings) -> list[str]:
    arguments, flag = settings.loss.template_arguments, "--template-argument today=YYYY-MM-DD"
    flag += ", beside the other arguments" * bool(arguments.keys() - {"today"})
    if "date_string" in arguments or not _writes_the_date(settings):
        return []
    if "today" not in arguments:
        return [f"The chat template writes the date, so sketches of different days disagree. Fix it: {flag}."]
    return [
        f"The chat template writes the date, which is fixed at {arguments['today']}. For another: {flag}."
    ]


def _writes_the_date(settings: IndexSettings) -> bool:
    if settings.loss.chat_template:
        return "strftime_now" in settings.loss.chat_template
    for path in (folder / name for folder in tokenizer_folders(settings.model) for name in TEMPLATE_FILES):
        if path.is_file() and (path.suffix == ".jinja" or b'"chat_template"' in path.read_bytes()):
            return b"strftime_now" in path.read_bytes()
    return False


def _tokenizer(settings: IndexSettings) -> Any:
    from attribution.tokenization.encoding import load_tokenizer  # Slow to import, and seldom needed.

    model = settings.model
    return load_tokenizer(model.model, tokenizer_folders(model), model.trust_remote_code)
