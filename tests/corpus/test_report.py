import json
import struct
import zipfile
import zlib

import pyarrow as pa
import pytest

from attribution.core.errors import InputError
from attribution.corpus.document import Completion
from attribution.corpus.report import parse_report, read_report

REPORT = """\
title: 2024-01-02
examples:
  - messages:
      - {role: user, content: 48}
      - role: assistant
        content: It costs 1.50 at the café.
    highlight: 1.50
    expected: No
"""
MESSAGES = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "Nobody knows. No. No!"}]


def example(**keys):
    return parse_report({"examples": [{"messages": MESSAGES, **keys}]}, "report").examples[0]


@pytest.mark.parametrize(
    "content",
    [
        REPORT,
        REPORT.replace("\n", "\r\n").encode("utf-16"),
        REPORT.encode("cp1252"),
        f"```yaml\n{REPORT}```\n",
        REPORT.replace("  ", "\xa0\xa0").replace(": 1.50", ":\xa01.50"),
        REPORT.replace("examples", "Examples").replace("user", "Human"),
        '// pasted\n{"title": "2024-01-02", "examples": [{"highlight": 1.50, "expected": "No", "messages": ['
        '{"role": "user", "content": 48},'
        '{"role": "assistant", "content": "It costs 1.50 at the café."},]}]}',
    ],
)
def test_scalars_stay_as_typed_however_the_report_was_saved(save, content):
    report = read_report(save("report.yaml", content))
    (first,) = report.examples
    assert (report.title, first.messages[0].content, first.expected) == ("2024-01-02", "48", "No")
    assert (first.reply, first.highlight, first.highlight_span) == (
        "It costs 1.50 at the café.",
        "1.50",
        (9, 13),
    )


def test_everything_survives_being_stored(save):
    report = read_report(
        save(
            "report.yaml",
            """
            description: Calls the wrong tool
            examples:
              - system: Be brief.
                tools: [{name: weather, parameters: {minimum: 1}}]
                messages:
                  - &question {role: user, content: Forecast please}
                  - {role: assistant, content: Where, weight: 0, reasoning: hmm}
                  - {<<: *question, content: Oslo}
                  - role: assistant
                    tool_calls:
                      - {id: 1, function: {name: weather, arguments: {days: 3, metric: true, land: NO}}}
                  - {role: tool, content: rain}
                highlight: weather
                cut_off: yes
            controls:
              - {prompt: "<|user|>Hi<|assistant|>", completion: Hello. Hello., stop_after: Hello.}
            """,
        )
    )
    (first,), (control,) = report.examples, report.controls
    assert first.messages[-1].tool_calls[0].arguments == {"days": 3, "metric": True, "land": "NO"}
    assert first.reply[slice(*first.highlight_span)] == "weather"
    assert first.cut_off
    assert control.body == Completion(
        kind="completion", prompt="<|user|>Hi<|assistant|>", completion="Hello. Hello."
    )
    assert control.stop_offset == 6
    stored = json.dumps(report.model_dump(mode="json", exclude_defaults=True))
    assert parse_report(json.loads(stored), "stored") == report
    assert read_report(save("stored.json", stored)) == report


def test_a_repeated_highlight_is_its_first_whole_word_use_unless_an_offset_says():
    assert example(highlight="No").highlight_span == (14, 16)
    assert example(highlight="No", highlight_offset=18).highlight_span == (18, 20)
    assert example(highlight="body").highlight_span == (2, 6)


def test_a_highlight_may_be_spaced_otherwise():
    assert example(highlight="knows.\nNo.\n").highlight == "knows. No."


def test_with_reply_keeps_only_the_context():
    other = example(highlight="No", expected="Yes", stop_offset=3, cut_off=True).with_reply("Yes")
    assert [message.content for message in other.body.messages] == ["Q", "Yes"]
    assert (other.highlight_span, other.stop_offset, other.cut_off) == (None, None, False)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"higlight": "No"}, "Did you mean 'highlight'"),
        ({"highlight": "nobody nows"}, "Did you mean 'Nobody knows.'"),
        ({"highlight": "No", "highlight_offset": 1}, "It starts at: 0, 14, 18"),
        ({"stop_offset": 99}, "from 0 to 21"),
        ({"stop_after": "No!"}, "does stop where it should"),
        ({"messages": MESSAGES[:1]}, "no assistant message"),
        ({"messages": [MESSAGES[0], {**MESSAGES[1], "highlight": "No"}]}, "belongs to the example"),
        ({"messages": [{"role": "user", "contnet": "Q"}]}, "Did you mean 'content'"),
    ],
)
def test_slips_in_an_example_are_refused(keys, message):
    with pytest.raises(InputError, match=f"report, example 1: .*{message}"):
        example(**keys)


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("just words", "a report should be an object"),
        ("title: T\n", "no examples"),
        (REPORT.replace("examples", "exmaples"), "Did you mean 'examples'"),
        (REPORT.replace("highlight: 1.50", "highlight: cheap"), "line 3, example 1: the highlight"),
        (REPORT + "    expected: Yes\n", "line 9: the key 'expected' appears twice"),
        (REPORT.replace("It costs", "Price: about"), "line 6: not valid YAML"),
        (REPORT.replace("48}", "Hello, world}"), "'world' has no value. If a comma"),
        ("title: !!python/object/apply:print [1]", "unknown tag"),
        ("examples: &loop [*loop]", "100 levels"),
        ("title: *bold*", "line 1: not valid YAML.*in quotes"),
        (ALIASES, "over the limit"),
        ("examples: " + "[" * 5000, "100 levels"),
        ('{"examples": [}', "line 1: not valid JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_reports_are_refused(save, content, message):
    with pytest.raises(InputError, match=f"report.yaml.*{message}"):
        read_report(save("report.yaml", content))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", json.dumps({"model": "m", "messages": MESSAGES})),
        ("t.json", MESSAGES),
        ("t.jsonl", MESSAGES),
        ("t.csv", MESSAGES),
        ("t.yaml", json.dumps(MESSAGES)),
        ("t.jsonl.gz", [{"messages": MESSAGES}]),
        ("t.parquet", [{"question": "Q", "answer": MESSAGES[1]["content"]}]),
        (
            "t.json",
            json.dumps({"messages": MESSAGES[:1], "response": {"choices": [{"message": MESSAGES[1]}]}}),
        ),
        ("t.txt", "User: Q\n\nAssistant: Nobody knows. No. No!\n"),
    ],
)
def test_raw_transcripts(save, name, content):
    (first,) = read_report(save(name, content)).examples
    assert first.body.turns == example().body.turns


def test_a_raw_transcript_can_carry_notes(save):
    assert read_report(save("t.jsonl", [{"messages": MESSAGES, "highlight": "knows"}])).examples[0].highlight
    with pytest.raises(InputError, match="Did you mean 'highlight'"):
        read_report(save("t.jsonl", [{"messages": MESSAGES, "higlight": "knows"}]))


def sample(name, epoch, reply, stop_reason="stop"):
    return {
        "id": name,
        "epoch": epoch,
        "input": "Q",
        "target": "A",
        "messages": [{"role": "user", "content": "attachment://q"}, {"role": "assistant", "content": reply}],
        "output": {"choices": [{"stop_reason": stop_reason}]},
        "attachments": {"q": "Q"},
    }


SAMPLES = [sample(1, 1, "one", "max_tokens"), sample("two", 1, "first"), sample("two", 2, "second")]


@pytest.fixture(params=["json", "eval"])
def log(request, save, tmp_path):
    if request.param == "json":
        return save("log.json", json.dumps({"version": 2, "eval": {"task": "t"}, "samples": SAMPLES}))
    with zipfile.ZipFile(tmp_path / "log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", "{}")
        for it in SAMPLES:
            archive.writestr(f"samples/{it['id']}_epoch_{it['epoch']}.json", json.dumps(it))
    return tmp_path / "log.eval"


def test_inspect_logs(log):
    (first,) = read_report(log, "1").examples
    assert (first.messages[0].content, first.reply, first.cut_off) == ("Q", "one", True)
    assert read_report(log, "two:2").examples[0].reply == "second"


@pytest.mark.parametrize(
    ("chosen", "message"), [(None, "Choose one"), ("two", "--sample two:2"), ("tow", "no sample 'tow'")]
)
def test_an_inspect_sample_must_be_chosen_exactly(log, chosen, message):
    with pytest.raises(InputError, match=message):
        read_report(log, chosen)


def test_an_inspect_archive_compressed_with_zstd(save):
    name, data = b"samples/1_epoch_1.json", json.dumps(SAMPLES[0]).encode()
    packed = pa.compress(data, "zstd", asbytes=True)
    shared = struct.pack("<5H3I2H", 63, 0, 93, 0, 33, zlib.crc32(data), len(packed), len(data), len(name), 0)
    entry = b"PK\x03\x04" + shared + name + packed
    listing = b"PK\x01\x02\x3f\0" + shared + bytes(14) + name
    end = b"PK\x05\x06" + struct.pack("<4H2IH", 0, 0, 1, 1, len(listing), len(entry), 0)
    assert read_report(save("log.eval", entry + listing + end)).examples[0].reply == "one"
