"""A behaviour report: transcripts in which a model did something that nobody asked for."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from attribution.core.errors import InputError
from attribution.core.frozen import Frozen
from attribution.corpus.compression import format_suffix
from attribution.corpus.containers import (
    JSON_SUFFIXES,
    PROSE_UNITS,
    TABLE_DELIMITERS,
    container_of,
    file_rows,
)
from attribution.corpus.example import Example, read_example, refuse_unknown_keys
from attribution.corpus.fields import COLUMN_NAMES, Fields, as_optional_text, describe, suggestion
from attribution.corpus.limits import MAX_REPORT_CHARACTERS, BadRecord
from attribution.corpus.options import ReadOptions
from attribution.corpus.report_syntax import BadSyntax, Located, load_report_text
from attribution.corpus.rows import Row, place, refusal
from attribution.corpus.sources import source_files
from attribution.corpus.text_file import BLANK, TextFile
from attribution.corpus.transcripts import read_transcripts

__all__ = ["Example", "Report", "ReportLike", "load_report", "parse_report", "read_report"]

_TRANSCRIPT_KEYS = [
    name for ours in ("messages", "prompt", "rejected", "text") for name in COLUMN_NAMES[ours]
]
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
    """None if there is only a prompt, whose reply is yet to be generated."""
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
    file, origin = _report_file(path), str(path)
    suffix = format_suffix(file)
    data = None
    if container_of(file) == "text" and suffix not in TABLE_DELIMITERS:
        data = _load(TextFile(file), origin)
    if data is not None and _is_report(data):
        if sample is not None:
            raise refusal(origin, "it is a report, not a log of samples. Leave out --sample")
        return parse_report(data, origin)

    if data is None or suffix in JSON_SUFFIXES:
        rows = file_rows(file, ReadOptions(text_unit="file" if suffix in PROSE_UNITS else None))
    else:
        rows = (Row(item, _line(item)) for item in (data if isinstance(data, list) else [data]))
    examples = read_transcripts(rows, origin, sample)
    title = Fields(data, "a transcript").peek("title") if isinstance(data, dict) else None
    return Report(title=str(title) if isinstance(title, str) else "", examples=examples)


def parse_report(data: object, origin: str) -> Report:
    """Checks a report that is already loaded. `origin` names it in messages."""
    try:
        fields = Fields(data, "a report")
        refuse_unknown_keys(fields, tuple(Report.model_fields))
        title = as_optional_text(fields.take("title"), "the title") or ""
        description = as_optional_text(fields.take("description"), "the description") or ""
    except BadRecord as error:
        raise refusal(origin, error) from None
    examples = _read_examples(fields.take("examples"), "example", origin)
    if not examples and not description.strip():
        raise refusal(origin, "it has no examples. Add a transcript under 'examples', or a 'description'")
    controls = _read_examples(fields.take("controls"), "control", origin)
    return Report(title=title.strip(), description=description.strip(), examples=examples, controls=controls)


def _read_examples(items: object, noun: str, origin: str) -> tuple[Example, ...]:
    if isinstance(items, dict):
        items = [items]
    if not isinstance(items := items or [], list | tuple):
        raise refusal(origin, f"'{noun}s' should be a list of transcripts, not {describe(items)}")
    examples = []
    for number, item in enumerate(items, 1):
        try:
            examples.append(read_example(item))
        except BadRecord as error:
            raise refusal(f"{place(origin, _line(item))}, {noun} {number}", error) from None
    return tuple(examples)


def _line(item: object) -> int | None:
    return item.line if isinstance(item, Located) else None


def _report_file(path: str | Path) -> Path:
    if Path(path).expanduser().is_dir():
        raise refusal(str(path), "it is a folder. Name one report file")
    if not Path(path).expanduser().exists():
        raise refusal(str(path), "there is no such file. Name a report, or a file of transcripts")
    return source_files(str(path), None)[0]


def _load(file: TextFile, origin: str) -> object:
    """The file as one YAML or JSON value, or None if it is for the corpus readers."""
    chunks, length = [], 0
    for chunk in file.chunks():
        chunks.append(chunk)
        if (length := length + len(chunk)) > MAX_REPORT_CHARACTERS:
            break
    text = "".join(chunks).rstrip("\x1a")
    if not text.strip(BLANK):
        raise refusal(origin, "it is empty. Add at least one transcript under 'examples'")
    suffix = format_suffix(file.path)
    is_meant_as_report = suffix != ".jsonl" and _NAMES_EXAMPLES.search(text[:10_000].replace("\r", "\n"))
    may_be_corpus = suffix in (*JSON_SUFFIXES, *PROSE_UNITS) and not is_meant_as_report
    try:
        if length > MAX_REPORT_CHARACTERS:
            raise BadRecord(
                f"it is over the limit of {MAX_REPORT_CHARACTERS:,} characters. Keep fewer examples"
            )
        if problem := file.encoding_problem(text):
            raise BadRecord(problem)
        data = load_report_text(text)
    except BadRecord as error:
        if may_be_corpus:
            return None
        raise refusal(place(origin, error.line if isinstance(error, BadSyntax) else None), error) from None
    if may_be_corpus and suffix in PROSE_UNITS:
        return None
    return {} if data is None else data


def _is_report(data: object) -> bool:
    """Whatever is not plainly a transcript, so that a broken report is refused as a report."""
    if not isinstance(data, dict):
        return not isinstance(data, list)
    fields = Fields(data, "a report")
    if fields.present("examples", "controls"):
        return True
    if fields.present(*_TRANSCRIPT_KEYS, "input_ids", "samples", "data", "role"):
        return any(suggestion(name, ["examples"], cutoff=0.85) for name in fields.names)
    return True
