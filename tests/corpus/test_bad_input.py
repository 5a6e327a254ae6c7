"""Whatever a record or a report holds, it is read or refused: nothing else is ever raised."""

import contextlib
import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from attribution.core.errors import InputError
from attribution.corpus.document import Document, parts_from_json
from attribution.corpus.report import parse_report, read_report

seeded = settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)

CALL = {"id": "c", "function": {"name": "f", "arguments": '{"x": 1}'}}
MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": "Q"}, {"toolResult": {"content": [{"json": {}}]}}]},
    {"role": "tool", "content": [{"type": "text", "text": "R"}], "name": "f"},
    {"role": "assistant", "content": "A b", "tool_calls": [CALL], "weight": 1},
]
TOOLS = [{"toolSpec": {"name": "f", "inputSchema": {"json": {}}}}]
RECORDS = [
    {
        "id": 1,
        "source": "s",
        "system": "S",
        "messages": MESSAGES,
        "tools": TOOLS,
        "label": True,
        "images": [],
    },
    {"instruction": "Q", "input": "C", "history": [["q", "a"]], "output": "A"},
    {"prompt": MESSAGES[:1], "chosen": MESSAGES[2:], "rejected": "B"},
    {"chosen": MESSAGES, "rejected": MESSAGES},
    {"prompt": {"role": "prompter", "text": "Q", "replies": [{"role": "assistant", "text": "A"}]}},
    {"input_ids": [1, 2], "labels": [-100, 2], "attention_mask": [1, 1], "seq_lengths": [2]},
    {"prompt_ids": [1], "chosen_ids": [2], "rejected_ids": [3]},
]
NOTES = {"highlight": "b", "highlight_offset": 2, "expected": "E", "stop_after": "A", "cut_off": False}
REPORT = {"title": "T", "examples": [{"messages": MESSAGES, "tools": TOOLS, **NOTES}], "controls": []}
ODD_VALUES = [
    None,
    True,
    -1,
    1e400,
    10**30,
    "",
    "[",
    "[{1, 2}]",
    "\ud83d",
    [],
    [[]],
    [None],
    {},
    {"a": {}},
    MESSAGES,
]


@st.composite
def damaged(draw, value):
    """The value with one thing in it, at any depth, swapped for something else."""
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 4)) == 4:
        return draw(st.sampled_from(ODD_VALUES))
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = draw(damaged(value[key]))
    return copy


@seeded
@given(record=st.sampled_from(RECORDS).flatmap(damaged))
def test_a_damaged_record_is_listed_or_can_be_stored(save, read, record):
    path = save("a.jsonl", json.dumps({"text": "first"}) + "\n" + json.dumps(record))
    _, result = read(path, skip_invalid=True)
    if isinstance(result, Document):
        assert parts_from_json(result.content) == result.parts
        json.dumps(
            [result.metadata, result.own_id, result.source], allow_nan=False, ensure_ascii=False
        ).encode()
    else:
        assert result.line == 2


@seeded
@given(data=st.sampled_from([REPORT, *RECORDS]).flatmap(damaged), name=st.sampled_from(["r.json", "r.yaml"]))
def test_a_damaged_report_is_refused_or_can_be_stored(save, data, name):
    report = None
    with contextlib.suppress(InputError):
        report = read_report(save(name, json.dumps(data)))
    if report:
        assert parse_report(report.model_dump(mode="json", exclude_defaults=True), "stored") == report
