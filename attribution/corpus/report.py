"""A behaviour report: transcripts in which a model did something that nobody asked for."""

from pathlib import Path

from attribution.corpus.document import Frozen
from attribution.corpus.example import Example, read_example, refuse_unknown_keys
from attribution.corpus.fields import Fields, as_optional_text
from attribution.corpus.limits import BadRecord
from attribution.corpus.report_syntax import load_report_text
from attribution.errors import InputError

__all__ = ["Example", "Report", "parse_report", "read_report"]


class Report(Frozen):
    title: str = ""
    description: str = ""
    examples: tuple[Example, ...]
    controls: tuple[Example, ...] = ()


def read_report(path: str | Path, sample: str | None = None) -> Report:
    try:
        return parse_report(load_report_text(Path(path).read_text("utf-8-sig")), str(path))
    except (OSError, BadRecord) as error:
        raise InputError(f"{path}: {error}") from None


def parse_report(data: object, origin: str) -> Report:
    try:
        fields = Fields(data, "a report")
        refuse_unknown_keys(fields, tuple(Report.model_fields))
        return Report(
            title=as_optional_text(fields.take("title"), "the title") or "",
            description=as_optional_text(fields.take("description"), "the description") or "",
            examples=tuple(map(read_example, fields.take("examples"))),
            controls=tuple(map(read_example, fields.take("controls") or [])),
        )
    except BadRecord as error:
        raise InputError(f"{origin}: {error}") from None
