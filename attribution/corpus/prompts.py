"""Files of prompts, with or without the replies to them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from attribution.corpus.compression import format_suffix
from attribution.corpus.containers import PROSE_UNITS, file_rows
from attribution.corpus.document import PlainText
from attribution.corpus.example import Example, read_example
from attribution.corpus.fields import COLUMN_NAMES, Fields
from attribution.corpus.limits import MAX_REPORT_CHARACTERS, BadRecord
from attribution.corpus.messages import MessageReader, is_message
from attribution.corpus.options import ReadOptions
from attribution.corpus.records import read_record
from attribution.corpus.report_syntax import load_report_text
from attribution.corpus.rows import Row, place, refusal
from attribution.corpus.sources import source_files
from attribution.corpus.text_file import TextFile
from attribution.corpus.transcripts import as_example, conversations

MAX_PROMPTS = 100_000
NO_REPLY = "…"

PromptsLike = str | os.PathLike[str] | Sequence[str]
"""A file, folder or glob; or the prompts themselves."""


@dataclass(frozen=True)
class Prompt:
    example: Example
    """Its reply is a placeholder, unless `is_answered`."""
    is_answered: bool
    prompt_id: str
    source: str

    @property
    def message(self) -> str:
        """The last thing that the user said."""
        turns = self.example.body.turns[:-1]
        return next((turn.text for turn in reversed(turns) if turn.role == "user"), turns[-1].text)


def read_prompts(given: PromptsLike) -> list[Prompt]:
    """One to a line of a text file, or to a record of any other. Lists may stand under headings."""
    if not isinstance(given, str | os.PathLike):
        origin, tables = "the prompts", [("prompts", "the prompts", map(Row, given))]
    else:
        origin = os.fspath(given)
        tables = [(file.name, str(file), _rows(file)) for file in source_files(origin, None)]  # type: ignore[misc]
    prompts: list[Prompt] = []
    for name, file, rows in tables:
        for number, row in enumerate(rows, 1):
            try:
                if row.problem:
                    raise BadRecord(row.problem)
                for value in _unpacked(row.value):
                    prompts.append(_prompt(value, str(len(prompts) + 1), name))
            except BadRecord as error:
                raise refusal(place(file, row.line, number), error) from None
            if len(prompts) > MAX_PROMPTS:
                raise refusal(origin, f"it is over the limit of {MAX_PROMPTS:,} prompts. Give a sample of it")
    if not prompts:
        raise refusal(origin, "it holds no prompts. Give one to a line, or to a record")
    return prompts


def _rows(file: Path) -> Iterator[Row]:
    suffix = format_suffix(file)
    if suffix in (".yaml", ".yml", ".json") and file.stat().st_size <= MAX_REPORT_CHARACTERS:
        try:
            whole = load_report_text("".join(TextFile(file).chunks()).rstrip("\x1a"))
        except BadRecord as error:
            whole = None
            if suffix != ".json":
                raise refusal(str(file), error) from None
        if isinstance(whole, list) and not any(map(is_message, whole[:1])):
            return map(Row, whole)
        if isinstance(whole, dict) and (suffix != ".json" or "examples" in whole or _has_headings(whole)):
            return iter([Row(whole)])
    return conversations(file_rows(file, ReadOptions(text_unit="line" if suffix in PROSE_UNITS else None)))


def _has_headings(value: dict[str, object]) -> bool:
    is_record = Fields(value, "a record").present(*COLUMN_NAMES["messages"], "samples")
    groups = [
        group for group in value.values() if isinstance(group, list) and not any(map(is_message, group[:1]))
    ]
    return not is_record and len(groups) == len(value) > 0


def _unpacked(value: object) -> list[object]:
    if isinstance(value, dict) and isinstance(value.get("examples"), list):  # A report.
        return value["examples"]
    if isinstance(value, dict) and _has_headings(value):
        return [item for group in value.values() for item in group]
    return [value]


def _prompt(value: object, number: str, file: str) -> Prompt:
    if isinstance(value, str):
        value = {"prompt": value}
    fields = Fields({"messages": value} if isinstance(value, list) else value, "a prompt")
    own_id, source = fields.peek(*COLUMN_NAMES["id"]), fields.peek("source")
    example, is_answered = _example(fields)
    return Prompt(example, is_answered, number if own_id is None else str(own_id), str(source or file))


def _example(fields: Fields) -> tuple[Example, bool]:
    record = dict(fields.rest())
    asked = fields.present(*COLUMN_NAMES["messages"], *COLUMN_NAMES["prompt"], *COLUMN_NAMES["text"])
    if asked and not any(map(fields.has_column, ["completion", "chosen"])):
        said = record[asked[0]]
        if isinstance(said, list):
            messages = MessageReader().read(said)
            if messages and messages[-1].role != "assistant":
                placeholder = {"role": "assistant", "content": NO_REPLY}
                written = [
                    message.model_dump(exclude_defaults=True) | {"content": message.content}
                    for message in messages
                ]
                setting = {name: fields.peek_column(name) for name in ("system", "tools")}
                return read_example({"messages": [*written, placeholder], **setting}), False
        elif not fields.has_column("messages"):
            if not str(said).strip():
                raise BadRecord("the prompt is empty. Write one, or remove the record")
            blank = fields.present(*COLUMN_NAMES["completion"])
            record = {key: item for key, item in record.items() if key not in (asked[0], *blank)}
            body = read_record(record | {"prompt": said, "completion": NO_REPLY}, {}).parts[0].body
            return as_example(body), False
    body = read_record(record, {}).parts[0].body
    if isinstance(body, PlainText):
        return Example(prompt=body.text, completion=NO_REPLY), False
    return as_example(body).model_copy(update={"cut_off": record.get("cut_off") is True}), True
