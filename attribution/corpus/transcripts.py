"""Raw transcripts, in any corpus format, as a report's examples."""

import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from attribution.corpus.document import Body, Chat, Completion, PlainText
from attribution.corpus.example import NOTE_KEYS, Example, up_to_last_reply, with_notes
from attribution.corpus.fields import COLUMN_NAMES, Fields, fold, suggestion
from attribution.corpus.limits import MAX_REPORT_CHARACTERS, MAX_REPORT_TRANSCRIPTS, BadRecord
from attribution.corpus.messages import MessageReader, is_message
from attribution.corpus.records import read_record
from attribution.corpus.rows import Row, place, refusal

logger = logging.getLogger(__name__)

_SPEAKER = re.compile(r"^\**(system|user|human|assistant)\**:\**[ \t]*", re.IGNORECASE | re.MULTILINE)
_TRUNCATED = ("length", "max_tokens", "model_length")
_NO_REPLY = "it does not show where the reply begins. Write it as messages, or as a prompt and a completion"


def read_transcripts(rows: Iterable[Row], origin: str, sample: str | None) -> tuple[Example, ...]:
    numbered = enumerate(conversations(iter(rows)), 1)
    chosen = [_choose(numbered, origin, sample)] if sample is not None else numbered
    examples: list[Example] = []
    notices: set[str] = set()
    characters = 0
    for number, row in chosen:
        if examples and _field(row, "epoch") is not None:
            raise refusal(
                origin, f"the log has several samples. Choose one, as in --sample {_id(row, number)}"
            )
        try:
            found = _examples(row, notices)
        except BadRecord as error:
            raise refusal(place(origin, row.line, number), error) from None
        examples += found
        characters += sum(len(turn.text) for example in found for turn in example.body.turns)
        if len(examples) > MAX_REPORT_TRANSCRIPTS or characters > MAX_REPORT_CHARACTERS:
            raise refusal(
                origin,
                f"it is over a report's limit of {MAX_REPORT_TRANSCRIPTS:,} transcripts or "
                f"{MAX_REPORT_CHARACTERS:,} characters. Keep fewer, or choose one with --sample",
            )
    if not examples:
        raise refusal(origin, "it has no transcripts. Add one that shows the behaviour")
    for notice in sorted(notices):
        logger.warning("%s: %s.", origin, notice)
    return tuple(examples)


def conversations(rows: Iterator[Row]) -> Iterator[Row]:
    """A log with one message to a row is one conversation."""
    first = list(islice(rows, 1))
    if not first or not is_message(first[0].value):
        yield from chain(first, rows)
        return
    messages = list(islice(chain(first, rows), MAX_REPORT_TRANSCRIPTS + 1))
    if len(messages) > MAX_REPORT_TRANSCRIPTS:
        yield Row(
            problem=f"it is over a report's limit of {MAX_REPORT_TRANSCRIPTS:,} rows. Keep one conversation"
        )
    yield next((row for row in messages if row.problem), Row([row.value for row in messages], first[0].line))


def _choose(rows: Iterable[tuple[int, Row]], origin: str, sample: str) -> tuple[int, Row]:
    """The one row with that id, written `ID:EPOCH` where a log repeats it."""
    matches = []
    ids: list[str] = []
    for number, row in rows:
        name = _id(row, number)
        if sample in (name, f"{name}:{_field(row, 'epoch')}"):
            matches.append((number, row))
        if len(matches) > 1:
            epoch = _field(row, "epoch")
            remedy = (
                "Copy the one you mean" if epoch is None else f"Add the epoch, as in --sample {name}:{epoch}"
            )
            raise refusal(origin, f"several samples have the id {sample!r}. {remedy}")
        if len(ids) < 10_000:
            ids.append(name)
    if not matches:
        hint = suggestion(sample, ids) or f" Its first ids are: {', '.join(ids[:10]) or 'none'}"
        raise refusal(origin, f"it has no sample {sample!r}.{hint}")
    return matches[0]


def _field(row: Row, *names: str) -> object:
    return Fields(row.value, "a record").peek(*names) if isinstance(row.value, dict) else None


def _id(row: Row, number: int) -> str:
    own = _field(row, *COLUMN_NAMES["id"])
    return str(number if own is None else own)


def _examples(row: Row, notices: set[str]) -> list[Example]:
    if row.problem:
        raise BadRecord(row.problem)
    if _field(row, "input_ids") is not None and isinstance(row.value, dict):
        row = Row({key: value for key, value in row.value.items() if key != "input_ids"})
        if _field(row, *COLUMN_NAMES["messages"], *COLUMN_NAMES["prompt"]) is None:
            raise BadRecord("it holds only token ids. Decode them into a prompt and a completion")
    record = read_record(row.value, {})
    # A notice's second sentence is a remedy for corpora.
    notices.update(notice.partition(". ")[0] for notice in record.notices)
    examples = [as_example(part.body) for part in record.parts]
    if [part.sign for part in record.parts] == [1, -1]:
        notices.add("the rejected reply is taken as the behaviour, and the chosen one as expected")
        examples = [examples[1].model_copy(update={"expected": examples[0].reply or None})]
    if str(_field(row, "stop_reason", "finish_reason")).lower() in _TRUNCATED:
        examples = [example.model_copy(update={"cut_off": True}) for example in examples]

    for name in record.metadata:
        if fold(name) not in map(fold, NOTE_KEYS) and (hint := suggestion(name, NOTE_KEYS, cutoff=0.85)):
            raise BadRecord(f"unknown key {name!r}.{hint}")
    notes = row.value if isinstance(row.value, dict) else {}
    return [with_notes(example, Fields(notes, "a record")) for example in examples]


def as_example(body: Body) -> Example:
    if isinstance(body, Completion):
        return Example(prompt=body.prompt, completion=body.completion)
    if isinstance(body, Chat):
        return Example(messages=up_to_last_reply(body.messages), tools=body.tools)
    _, *pieces = _SPEAKER.split(body.text if isinstance(body, PlainText) else "")
    if not pieces:
        raise BadRecord(_NO_REPLY)
    turns = [
        {"role": role, "content": said.strip()} for role, said in zip(pieces[::2], pieces[1::2], strict=True)
    ]
    return Example(messages=up_to_last_reply(MessageReader().read(turns)))
