"""Files of prompts, with or without the replies to them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from attribution.core.errors import BadRecord, located, refusal
from attribution.corpus.containers import PROSE_UNITS, ReadOptions, file_rows
from attribution.corpus.document import PlainText
from attribution.corpus.example import Example, as_example
from attribution.corpus.fields import Fields, names_of
from attribution.corpus.files import Row, TextFile, format_suffix
from attribution.corpus.limits import MAX_REPORT_CHARACTERS
from attribution.corpus.messages import MessageReader, is_conversation
from attribution.corpus.records import read_record, record_fields
from attribution.corpus.report import conversations
from attribution.corpus.report_syntax import load_report_text
from attribution.corpus.sources import SourceFile, source_files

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
    """Reads a prompt from each line of a text file, or each record of another. Lists may have headings."""
    if isinstance(given, str | os.PathLike):
        origin = os.fspath(given)
        files = [SourceFile(str(path), path.name, _rows(path)) for path in source_files(origin, None)]
    else:
        origin, files = "the prompts", [SourceFile("the prompts", "prompts", map(Row, given))]
    prompts: list[Prompt] = []
    for file in files:
        for number, row in enumerate(file.rows, 1):
            with located(file.name, row.line, number):
                for value in _unpacked(row.checked_value()):
                    prompts.append(_prompt(value, len(prompts) + 1, file.label))
            if len(prompts) > MAX_PROMPTS:
                raise refusal(origin, f"it is over the limit of {MAX_PROMPTS:,} prompts. Give a sample of it")
    if not prompts:
        raise refusal(origin, "it holds no prompts. Give one to a line, or to a record")
    return prompts


def _rows(file: Path) -> Iterator[Row]:
    suffix, whole = format_suffix(file), None
    if suffix in (".yaml", ".yml", ".json"):
        # JSON that does not load whole may still be read a record at a time.
        with suppress(BadRecord) if suffix == ".json" else located(file):
            whole = load_report_text(TextFile(file).head(MAX_REPORT_CHARACTERS + 1))
    if isinstance(whole, list) and not is_conversation(whole):
        return map(Row, whole)
    if isinstance(whole, dict) and (suffix != ".json" or "examples" in whole or _has_headings(whole)):
        return iter([Row(whole)])
    return conversations(file_rows(file, ReadOptions(text_unit="line" if suffix in PROSE_UNITS else None)))


def _has_headings(value: dict[str, object]) -> bool:
    if not value or Fields(value, "a record").present(*names_of("messages"), "samples"):
        return False
    return all(isinstance(group, list) and not is_conversation(group) for group in value.values())


def _unpacked(value: object) -> list[object]:
    if isinstance(value, dict) and isinstance(value.get("examples"), list):  # A report.
        return value["examples"]
    if isinstance(value, dict) and _has_headings(value):
        return [item for group in value.values() for item in group]
    return [value]


def _prompt(value: object, number: int, file: str) -> Prompt:
    if isinstance(value, str | list):
        value = {"prompt" if isinstance(value, str) else "messages": value}
    fields = Fields(value, "a prompt")
    own_id, source = fields.peek(*names_of("id")), fields.peek("source")
    unanswered = _with_placeholder(fields)
    body = read_record(record_fields(unanswered or value)).parts[0].body
    if isinstance(body, PlainText):
        example, is_answered = Example(prompt=body.text, completion=NO_REPLY), False
    else:
        cut_off = not unanswered and fields.rest().get("cut_off") is True
        example, is_answered = as_example(body).model_copy(update={"cut_off": cut_off}), not unanswered
    return Prompt(example, is_answered, str(number if own_id is None else own_id), str(source or file))


def _with_placeholder(fields: Fields) -> dict[str, object] | None:
    """The record with a placeholder for its reply, or None if it has a reply."""
    keys = fields.present(*names_of("messages", "prompt", "text"))
    if not keys or fields.has_column("completion") or fields.has_column("chosen"):
        return None
    said = fields.rest()[keys[0]]
    if isinstance(said, list):
        if not (messages := MessageReader().read(said)) or messages[-1].role == "assistant":
            return None
        setting = {name: fields.peek_column(name) for name in ("system", "tools")}
        return {"messages": [*said, {"role": "assistant", "content": NO_REPLY}], **setting}
    if fields.has_column("messages"):
        return None
    if not str(said).strip():
        raise BadRecord("the prompt is empty. Write one, or remove the record")
    replaced = (keys[0], *fields.present(*names_of("completion")))
    others = {key: item for key, item in fields.rest().items() if key not in replaced}
    return others | {"prompt": said, "completion": NO_REPLY}
