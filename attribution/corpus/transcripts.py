"""Raw transcripts, in any corpus format, as a report's examples."""

import logging
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from attribution.corpus.document import Body, Chat, Completion, PlainText
from attribution.corpus.example import NOTE_KEYS, Example, up_to_last_reply, with_notes
from attribution.corpus.fields import Fields, fold, names_of, suggestion
from attribution.corpus.limits import MAX_REPORT_CHARACTERS, MAX_REPORT_TRANSCRIPTS, BadRecord
from attribution.corpus.messages import is_message, read_dialogue
from attribution.corpus.records import read_record, record_fields
from attribution.corpus.rows import Row, located, refusal

logger = logging.getLogger(__name__)

_SPEAKER = re.compile(r"^\**(system|user|human|assistant)\**:\**[ \t]*", re.IGNORECASE | re.MULTILINE)
_TRUNCATED = ("length", "max_tokens", "model_length")


def read_transcripts(rows: Iterable[Row], origin: str, sample: str | None) -> tuple[Example, ...]:
    numbered = enumerate(conversations(iter(rows)), 1)
    chosen = [_choose(numbered, origin, sample)] if sample is not None else numbered
    examples: list[Example] = []
    notices: set[str] = set()
    characters = 0
    for number, row in chosen:
        if examples and _field(row, "epoch") is not None:
            remedy = f"Choose one, as in --sample {_id(row, number)}"
            raise refusal(origin, f"the log has several samples. {remedy}")
        with located(origin, row.line, number):
            found = _examples(row, notices)
        examples += found
        characters += sum(len(turn.text) for example in found for turn in example.body.turns)
        if len(examples) > MAX_REPORT_TRANSCRIPTS or characters > MAX_REPORT_CHARACTERS:
            limit = f"{MAX_REPORT_TRANSCRIPTS:,} transcripts or {MAX_REPORT_CHARACTERS:,} characters"
            raise refusal(
                origin, f"it is over a report's limit of {limit}. Keep fewer, or choose one with --sample"
            )
    if not examples:
        raise refusal(origin, "it has no transcripts. Add one that shows the behaviour")
    for notice in sorted(notices):
        logger.warning("%s: %s.", origin, notice)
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
        name, epoch = _id(row, number), _field(row, "epoch")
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


def _field(row: Row, *names: str) -> object:
    return Fields(row.value, "a record").peek(*names) if isinstance(row.value, dict) else None


def _id(row: Row, number: int) -> str:
    own = _field(row, *names_of("id"))
    return str(number if own is None else own)


def _examples(row: Row, notices: set[str]) -> list[Example]:
    value = row.checked_value()
    if isinstance(value, dict) and _field(row, "input_ids") is not None:
        value = {key: item for key, item in value.items() if key != "input_ids"}
        if _field(row, *names_of("messages", "prompt")) is None:
            raise BadRecord("it holds only token ids. Decode them into a prompt and a completion")
    fields = record_fields(value)
    record = read_record(fields)
    # A notice's second sentence is a remedy for corpora.
    notices.update(notice.partition(". ")[0] for notice in fields.notices)
    examples = [as_example(part.body) for part in record.parts]
    if [part.sign for part in record.parts] == [1, -1]:
        notices.add("the rejected reply is taken as the behaviour, and the chosen one as expected")
        examples = [examples[1].model_copy(update={"expected": examples[0].reply or None})]
    if str(_field(row, "stop_reason", "finish_reason")).lower() in _TRUNCATED:
        examples = [example.model_copy(update={"cut_off": True}) for example in examples]

    for name in record.metadata:
        if fold(name) not in map(fold, NOTE_KEYS) and (hint := suggestion(name, NOTE_KEYS, cutoff=0.85)):
            raise BadRecord(f"unknown key {name!r}.{hint}")
    return [with_notes(example, record_fields(value)) for example in examples]


def as_example(body: Body) -> Example:
    if isinstance(body, Completion):
        return Example(prompt=body.prompt, completion=body.completion)
    if isinstance(body, Chat):
        return Example(messages=up_to_last_reply(body.messages), tools=body.tools)
    if isinstance(body, PlainText) and (messages := read_dialogue(body.text, _SPEAKER, trim=True)):
        return Example(messages=up_to_last_reply(messages))
    raise BadRecord(
        "it does not show where the reply begins. Write it as messages, or as a prompt and a completion"
    )
