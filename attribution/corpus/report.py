"""A behaviour report: transcripts in which a model did something that nobody asked for."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from attribution.core.errors import InputError
from attribution.core.frozen import Frozen
from attribution.corpus.containers import (
    JSON_SUFFIXES,
    PROSE_UNITS,
    TABLE_DELIMITERS,
    container_of,
    file_rows,
)
from attribution.corpus.example import Example, read_example, refuse_unknown_keys
from attribution.corpus.fields import Fields, describe, names_of, suggestion
from attribution.corpus.files import BLANK, TextFile, format_suffix
from attribution.corpus.limits import MAX_REPORT_CHARACTERS, BadRecord
from attribution.corpus.options import ReadOptions
from attribution.corpus.report_syntax import line_of, load_report_text
from attribution.corpus.rows import Row, located, place, refusal
from attribution.corpus.sources import source_files
from attribution.corpus.transcripts import read_transcripts

__all__ = ["Example", "Report", "ReportLike", "load_report", "parse_report", "read_report"]

_TRANSCRIPT_KEYS = (
    *names_of("messages", "prompt", "rejected", "text", "input_ids"),
    "samples",
    "data",
    "role",
)
_NAMES_EXAMPLES = re.compile(r"""(?im)(?:^|[{,]\s*["']?)examples["']?\s*:\s*[\[{\n-]""")


class Report(Frozen):
    title: str = ""
    description: str = ""
    """Free text, used as one more search query. With no examples, a trace draws some that fit it."""
    examples: tuple[Example, ...] = ()
    controls: tuple[Example, ...] = ()
    """Like the examples, but the model behaved."""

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
        data = (
            _load(TextFile(file)) if container_of(file) == "text" and suffix not in TABLE_DELIMITERS else None
        )
    if data is not None and _is_report(data):
        if sample is not None:
            raise refusal(origin, "it is a report, not a log of samples. Leave out --sample")
        return parse_report(data, origin)

    if data is None or suffix in JSON_SUFFIXES:
        rows = file_rows(file, ReadOptions(text_unit="file" if suffix in PROSE_UNITS else None))
    else:
        rows = (Row(item, line_of(item)) for item in (data if isinstance(data, list) else [data]))
    examples = read_transcripts(rows, origin, sample)
    title = Fields(data, "a transcript").peek("title") if isinstance(data, dict) else None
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
    if isinstance(items, dict):
        items = [items]
    if not isinstance(items := items or [], list | tuple):
        raise refusal(origin, f"'{noun}s' should be a list of transcripts, not {describe(items)}")
    examples = []
    for number, item in enumerate(items, 1):
        with located(f"{place(origin, line_of(item))}, {noun} {number}"):
            examples.append(read_example(item))
    return tuple(examples)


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
    if fields.present(*_TRANSCRIPT_KEYS):
        return any(suggestion(name, ["examples"], cutoff=0.85) for name in fields.names)
    return True
