"""A behaviour report: transcripts in which a model did something that nobody asked for."""

import logging
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import yaml
from pydantic import field_validator

from attribution.core.errors import BadRecord, InputError, describe, located, place, refusal, suggestion
from attribution.core.frozen import Frozen
from attribution.corpus.containers import JSON_SUFFIXES, PROSE_UNITS, ReadOptions, file_rows, format_of
from attribution.corpus.example import (
    NOTE_KEYS,
    Example,
    as_example,
    read_example,
    refuse_slips,
    refuse_unknown_keys,
    with_notes,
)
from attribution.corpus.fields import Fields, names_of
from attribution.corpus.files import BLANK, Row, TextFile, format_suffix
from attribution.corpus.leftovers import left_on
from attribution.corpus.limits import MAX_REPORT_CHARACTERS, MAX_REPORT_TRANSCRIPTS
from attribution.corpus.messages import is_message
from attribution.corpus.records import read_record, record_fields
from attribution.corpus.report_syntax import line_of, load_report_text
from attribution.corpus.sources import source_files

logger = logging.getLogger(__name__)

_TRUNCATED = ("length", "max_tokens", "model_length")
_TRANSCRIPT_KEYS = names_of("messages", "prompt", "rejected", "text", "input_ids")
_OF_TRAINING: Any = {"weight": True, "masked_spans": True, "tool_calls": {"__all__": {"written"}}}
_NAMES_EXAMPLES = re.compile(r"""(?im)(?:^|[{,]\s*["']?)examples["']?\s*:\s*[\[{\n-]""")


class Report(Frozen):
    title: str = ""
    description: str = ""
    """Free text, used as one more search query. With no examples, a trace draws some that fit it."""
    examples: tuple[Example, ...] = ()
    controls: tuple[Example, ...] = ()
    """Like the examples, but the model behaved."""

    @field_validator("examples", "controls")
    @classmethod
    def _as_said(cls, examples: tuple[Example, ...]) -> tuple[Example, ...]:
        """A transcript that was copied from a corpus loses what only training cares about."""
        bare = {"messages": {"__all__": _OF_TRAINING}}
        return tuple(Example.model_validate(it.model_dump(exclude=bare)) for it in examples)

    def as_written(self) -> dict[str, Any]:
        """Plain data that `parse_report` reads back."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def as_yaml(self) -> str:
        return yaml.safe_dump(self.as_written(), allow_unicode=True, sort_keys=False)


ReportLike = str | os.PathLike[str] | Mapping[str, Any] | Report


def load_report(report: ReportLike | None, sample: str | None, prompt: str | None) -> Report | None:
    """The report, or None if there is only a prompt, whose reply is yet to be generated."""
    if (report is None) == (prompt is None):
        raise InputError("Give either a behaviour report or --prompt TEXT, and not both.")
    if prompt is not None and not prompt.strip():
        raise InputError("--prompt is empty. Give the message that brings the behaviour on.")
    if report is None or isinstance(report, Report):
        return report
    if isinstance(report, Mapping):
        return parse_report(dict(report), "the report")
    return read_report(os.fspath(report), sample)


def read_report(path: str | Path, sample: str | None = None) -> Report:
    """Reads a report, or a file of transcripts: all of them, or the one whose id is `sample`."""
    origin = str(path)
    if (file := Path(path).expanduser()).is_dir():
        raise refusal(origin, "it is a folder. Name one report file")
    if not file.exists():
        raise refusal(origin, "there is no such file. Name a report, or a file of transcripts")
    [file], suffix = source_files(origin, None), format_suffix(file)
    with located(origin):
        data = _load(TextFile(file)) if format_of(file) == "text" else None
    if data is not None and _is_report(data):
        if sample is not None:
            raise refusal(origin, "it is a report, not a log of samples. Leave out --sample")
        return parse_report(data, origin)

    if data is None or suffix in JSON_SUFFIXES:
        rows = file_rows(file, ReadOptions(text_unit="file" if suffix in PROSE_UNITS else None))
    else:
        rows = (Row(item, line_of(item)) for item in (data if isinstance(data, list) else [data]))
    examples, title = _read_transcripts(rows, origin, sample), _field(data, "title")
    return Report(title=str(title) if isinstance(title, str) else "", examples=examples)


def parse_report(data: object, origin: str) -> Report:
    """Checks a report that is already loaded. `origin` names it in messages."""
    with located(origin):
        fields = Fields(data, "a report")
        refuse_unknown_keys(fields, tuple(Report.model_fields))
        title, description = ((fields.take_text(key) or "").strip() for key in ("title", "description"))
    examples = _read_examples(fields.take("examples"), "example", origin)
    if not examples and not description:
        raise refusal(origin, "it has no examples. Add a transcript under 'examples', or a 'description'")
    controls = _read_examples(fields.take("controls"), "control", origin)
    return Report(title=title, description=description, examples=examples, controls=controls)


def _read_examples(items: object, noun: str, origin: str) -> tuple[Example, ...]:
    items = [items] if isinstance(items, dict) else items or []
    if not isinstance(items, list | tuple):
        raise refusal(origin, f"'{noun}s' should be a list of transcripts, not {describe(items)}")
    examples: list[Example] = []
    notices: set[str] = set()
    for number, item in enumerate(items, 1):
        with located(f"{place(origin, line_of(item))}, {noun} {number}"):
            examples += _example_or_transcript(item, notices)
    _notify(origin, notices)
    return tuple(examples)


def _example_or_transcript(item: object, notices: set[str]) -> list[Example]:
    """Whatever reads as a transcript in a file of them reads the same in a report."""
    refuse_slips(item)
    try:
        return [read_example(item)]
    except BadRecord as error:
        try:
            metadata = read_record(record_fields(item)).metadata
        except BadRecord:
            raise error from None
    unread = Fields({key: it for key, it in metadata.items() if key not in NOTE_KEYS}, "an example")
    notices.update(notice.partition(". ")[0] for notice in left_on(unread, "an example"))
    return _examples(Row(item), notices)


def _notify(origin: str, notices: set[str]) -> None:
    for notice in sorted(notices):
        logger.warning("%s: %s.", origin, notice)


def _load(file: TextFile) -> object:
    """The file as one YAML or JSON value, or None if it is for the corpus readers."""
    text, suffix = file.head(MAX_REPORT_CHARACTERS + 1), format_suffix(file.path)
    if not text.strip(BLANK):
        raise BadRecord("it is empty. Add at least one transcript under 'examples'")
    names_examples = suffix != ".jsonl" and _NAMES_EXAMPLES.search(text[:10_000].replace("\r", "\n"))
    if suffix in PROSE_UNITS and not names_examples:
        return None
    try:
        if problem := file.encoding_problem(text):
            raise BadRecord(problem)
        return {} if (data := load_report_text(text)) is None else data
    except BadRecord:
        if suffix in JSON_SUFFIXES and not names_examples:
            return None
        raise


def _is_report(data: object) -> bool:
    """Whether it is anything but plainly a transcript. A broken report is then refused as a report."""
    if not isinstance(data, dict):
        return not isinstance(data, list)
    fields = Fields(data, "a report")
    if fields.present("examples", "controls"):
        return True
    if fields.present(*_TRANSCRIPT_KEYS, "samples", "data", "role"):
        return any(suggestion(name, ["examples"], cutoff=0.85) for name in fields.names)
    return True


def _read_transcripts(rows: Iterator[Row], origin: str, sample: str | None) -> tuple[Example, ...]:
    numbered = enumerate(conversations(rows), 1)
    examples: list[Example] = []
    notices: set[str] = set()
    characters = 0
    for number, row in numbered if sample is None else [_choose(numbered, origin, sample)]:
        if examples and _field(row.value, "epoch") is not None:
            remedy = f"Choose one, as in --sample {_id(row, number)}"
            raise refusal(origin, f"the log has several samples. {remedy}")
        with located(origin, row.line, number):
            found = _examples(row, notices)
        examples += found
        characters += sum(len(turn.text) for example in found for turn in example.body.turns)
        if len(examples) > MAX_REPORT_TRANSCRIPTS or characters > MAX_REPORT_CHARACTERS:
            limit = f"{MAX_REPORT_TRANSCRIPTS:,} transcripts or {MAX_REPORT_CHARACTERS:,} characters"
            raise refusal(origin, f"it is over the limit of {limit}. Keep fewer, or choose one with --sample")
    if not examples:
        raise refusal(origin, "it has no transcripts. Add one that shows the behaviour")
    _notify(origin, notices)
    return tuple(examples)


def conversations(rows: Iterator[Row]) -> Iterator[Row]:
    """The same rows, except that a log with one message to a row becomes a single conversation."""
    head = list(islice(rows, 1))
    if not head or not is_message(head[0].value):
        return chain(head, rows)
    head += islice(rows, MAX_REPORT_TRANSCRIPTS)
    if len(head) > MAX_REPORT_TRANSCRIPTS:
        return iter([Row(problem=f"it is over the limit of {MAX_REPORT_TRANSCRIPTS:,} messages. Keep fewer")])
    return iter([next((row for row in head if row.problem), Row([row.value for row in head], head[0].line))])


def _choose(rows: Iterable[tuple[int, Row]], origin: str, sample: str) -> tuple[int, Row]:
    """The one row with that id, written `ID:EPOCH` where a log repeats it."""
    match = None
    ids: deque[str] = deque(maxlen=10_000)
    for number, row in rows:
        name, epoch = _id(row, number), _field(row.value, "epoch")
        ids.append(name)
        if sample in (name, f"{name}:{epoch}"):
            if match:
                remedy = f"Add the epoch, as in --sample {name}:{epoch}" if epoch else "Copy the one you mean"
                raise refusal(origin, f"several samples have the id {sample!r}. {remedy}")
            match = number, row
    if not match:
        hint = suggestion(sample, ids) or f" Its ids include: {', '.join(islice(ids, 10)) or 'none'}"
        raise refusal(origin, f"it has no sample {sample!r}.{hint}")
    return match


def _field(record: object, *names: str) -> object:
    return Fields(record, "a record").peek(*names) if isinstance(record, dict) else None


def _id(row: Row, number: int) -> str:
    own = _field(row.value, *names_of("id"))
    return str(number if own is None else own)


def _examples(row: Row, notices: set[str]) -> list[Example]:
    value = row.checked_value()
    if isinstance(value, dict) and _field(row.value, "input_ids") is not None:
        value = {key: item for key, item in value.items() if key != "input_ids"}
        if _field(row.value, *names_of("messages", "prompt")) is None:
            raise BadRecord("it holds only token ids. Decode them into a prompt and a completion")
    fields = record_fields(value)
    record = read_record(fields)
    # A notice's second sentence is a remedy for corpora.
    notices.update(notice.partition(". ")[0] for notice in fields.notices)
    examples = [as_example(part.body) for part in record.parts]
    if [part.sign for part in record.parts] == [1, -1]:
        notices.add("the rejected reply is taken as the behaviour, and the chosen one as expected")
        examples = [examples[1].model_copy(update={"expected": examples[0].reply or None})]
    if str(_field(row.value, "stop_reason", "finish_reason")).lower() in _TRUNCATED:
        examples = [example.model_copy(update={"cut_off": True}) for example in examples]
    return [with_notes(example, record_fields(value), record.metadata) for example in examples]
