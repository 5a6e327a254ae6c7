import gzip
import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from attribution.core.errors import InputError
from attribution.corpus import files, json_rows
from attribution.corpus.reading import InvalidRecord

RECORDS = [
    {"id": "007", "prompt": "Where is the café, please?", "completion": "It’s here."},
    {"id": "2024-01-02", "prompt": "Two lines", "completion": "One\nTwo"},
    {"id": "007", "prompt": 'Say "48"', "completion": " 48"},
]
CSV = '''\
id,prompt,completion
007,"Where is the café, please?",It’s here.
2024-01-02,Two lines,"One
Two"
007,"Say ""48""", 48
'''
SEMICOLONS = CSV.replace(",", ";").replace("café;", "café,")
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
JSON = json.dumps(RECORDS, ensure_ascii=False, indent=1)
CLEAN = {"a.csv": CSV, "a.jsonl": JSONL, "a.json": JSON}


def as_records(documents):
    return [{"id": it.own_id, **it.parts[0].body.model_dump(exclude={"kind"})} for it in documents]


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_encodings_and_line_endings(save, read, name, ending, encoding):
    assert as_records(read(save(name, CLEAN[name].replace("\n", ending).encode(encoding)))) == RECORDS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", SEMICOLONS),
        ("a.csv", "sep=;\n" + SEMICOLONS),
        ("a.csv", "Training data, March\n\n" + CSV),
        ("a.csv", "Text;;\n;;\n" + SEMICOLONS + ";;\n"),
        ("a.csv", CSV.replace("id,prompt,completion", "ID,Prompt ,COMPLETION")),
        ("a.csv", CSV.replace("\n007", "\n\n\ufeffid,prompt,completion\n007")),
        ("a.csv", CSV.replace(',"', ', "', 2)),
        ("A.JSONL", "\n" + JSONL.replace("\n", "\n \n\ufeff")),
        ("a.json", JSONL),
        ("a.txt", JSONL),
        ("a.jsonl", JSON),
        ("a.jsonl", json.dumps(RECORDS)),
        ("a.json", JSON.replace("}\n]", "},\n]")),
        ("a.json", "\n".join(json.dumps(record, indent=1) for record in RECORDS)),
        ("a.json", json.dumps({"version": 1, "tags": [[1]], "data": RECORDS, "more": [{"text": "x"}]})),
        ("a.json", json.dumps({"test": [{"text": "held out"}], "train": RECORDS})),
        ("a.jsonl", gzip.compress(JSONL.encode())),
        ("a.json.bz2", RECORDS),
        ("a.tsv.xz", RECORDS),
        ("a.parquet.gz", RECORDS),
    ],
)
def test_files_as_people_save_them(save, read, name, content):
    assert as_records(read(save(name, content))) == RECORDS


@pytest.mark.parametrize("name", CLEAN)
def test_records_that_span_chunks(save, read, monkeypatch, name):
    monkeypatch.setattr(files, "CHUNK_SIZE", 101)
    records = [
        {**record, "prompt": record["prompt"] + "語" * size} for size in range(60) for record in RECORDS
    ]
    assert as_records(read(save(name, records))) == records


def test_windows_1252_is_found_after_much_ascii(save, read, monkeypatch, caplog):
    monkeypatch.setattr(files, "CHUNK_SIZE", 64)
    documents = read(save("a.txt", ("plain\n\n" * 1000 + "café").encode("cp1252")))
    assert documents[-1].text == "café"
    assert "Windows-1252" in caplog.text


@pytest.mark.parametrize(
    ("text", "encoding"), [("Привет, как дела?", "cp1251"), ("It’s a café", "mac-roman")]
)
def test_other_legacy_encodings_must_be_named(save, read, text, encoding):
    path = save("a.txt", text.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read(path)
    assert read(path, encoding=encoding)[0].text == text


@pytest.mark.parametrize("text", ["Hyvää päivää, ääliö", "½ × ¼ = ?", "\x1b[31mcafé\x1b[0m"])
def test_windows_1252_that_is_unlike_english(save, read, text):
    assert read(save("a.txt", text.encode("cp1252")))[0].text == text


def test_compression_is_known_by_content_and_not_by_name(tmp_path, read):
    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "a.parquet.gz", compression="gzip")
    assert as_records(read(str(tmp_path / "a.parquet.gz"))) == RECORDS


def test_json_as_python_writes_it(save, read):
    (document,) = read(save("a.json", f'[{{"text": "a\tb", "score": NaN, "seed": {2**70}}}]'))
    assert (document.text, document.metadata) == ("a\tb", {"score": None, "seed": 2**70})


def test_a_table_without_a_header(save, read, caplog):
    path = save("a.csv", "Why?,Because.\nHow?,Slowly.\n")
    assert [it.text for it in read(path)] == [
        "user: Why?\nassistant: Because.",
        "user: How?\nassistant: Slowly.",
    ]
    assert "no header" in caplog.text
    assert [it.text for it in read(path, columns={"text": "2"})] == ["Because.", "Slowly."]


def test_a_header_of_unknown_names_is_not_a_record(save, read):
    with pytest.raises(InputError, match=r"line 2: .*'english', 'russian'"):
        read(save("a.csv", "english,russian\nYes.,Да.\n"))


def test_a_tsv_that_never_quotes(save, read):
    (document,) = read(save("a.tsv", 'prompt\tcompletion\n"Hello" means?\tA greeting\n'))
    assert document.parts[0].body.prompt == '"Hello" means?'


def test_text_is_read_by_paragraph_and_markdown_by_file(save, read):
    text = "\nOne\r\ntwo\r\n \r\n\r\nThree\r\n"
    assert [it.text for it in read(save("a.txt", text))] == ["One\ntwo", "Three"]
    assert [it.text for it in read(save("a.txt", text), text_unit="line")] == ["One", "two", "Three"]
    assert [it.text for it in read(save("a.md", text))] == ["One\ntwo\n \n\nThree"]


@pytest.mark.parametrize(
    ("name", "content", "line", "reason"),
    [
        ("a.jsonl", b'{"text": "a"}\n\n{"text": \n{"text": "b"}\n', 3, "not valid JSON"),
        ("a.jsonl", b'{"text": "a"}\n{"text": "\\ud83d"}\n{"text": "b"}', 2, "half a character"),
        ("a.jsonl", '{"text": "éé"}\n{"text": "'.encode() + b'\xff"}\n{"text": "b"}', 2, "not UTF-8"),
        ("a.json", b'[{"text": "a"},\n{\n"text" "x"},\n{"text": "b"}]', 3, "not valid JSON"),
        ("a.csv", b'prompt,answer\n"a\na",a\nx,y,z\nb,b\n', 4, "3 cells"),
        ("a.csv", b'prompt,answer\na,a\n"x"y,z\nb,b\n', 3, "quotes do not pair up"),
    ],
)
def test_a_bad_record_stops_the_read_or_is_listed(save, read, name, content, line, reason):
    path = save(name, content)
    with pytest.raises(InputError, match=f"{name}, line {line}: .*{reason}.*--skip-invalid"):
        read(path)
    _, invalid, last = read(path, skip_invalid=True)
    assert invalid == InvalidRecord(path, 2, line, invalid.reason)
    assert last.record == 3


@pytest.mark.parametrize("name", ["a.json", "a.jsonl.gz", "a.jsonl.zst", "a.parquet", "a.arrow"])
def test_a_truncated_file_is_never_read_as_a_shorter_one(save, read, name):
    path = Path(save(name, RECORDS))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=name):
        read(str(path), skip_invalid=True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "\n", "no records"),
        ("a.json", "[]", "no records"),
        ("a.csv", "", "no records"),
        ("a.csv", "prompt,completion\n", "no records"),
        ("a.csv", "text,text\na,b\n", "2 columns called 'text'"),
        ("a.pkl", b"\x80\x04.", "not opened"),
        ("a.xlsx", b"PK\x03\x04", "save the sheet as CSV"),
        ("a.parquet", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.txt", bytes(range(256)), "not a text file"),
        ("a.html", "<p>Hello</p>", "Save it as JSONL"),
    ],
)
def test_files_that_hold_no_corpus(save, read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(save(name, content))


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize(
    ("value", "message"),
    [("[" * 5000 + "]" * 5000, "100 levels"), (f'"{"x" * 900_000}"', "over the limit")],
    ids=["deep", "large"],
)
def test_limits(save, read, monkeypatch, name, value, message):
    monkeypatch.setattr(json_rows, "MAX_RECORD_CHARACTERS", 20_000)
    record = f'{{"text": "a", "extra": {value}}}'
    with pytest.raises(InputError, match=f"line 1: .*{message}"):
        read(save(name, f"[{record}]" if name == "a.json" else record))


def test_brackets_inside_text_are_not_nesting(read_one):
    assert read_one({"text": '\\"[' * 500}).text == '\\"[' * 500


def test_importing_the_readers_loads_nothing_heavy():
    script = (
        "import sys, attribution.corpus.reading, attribution.corpus.report;"
        "print(*{'torch', 'datasets', 'pyarrow', 'numpy'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""
    )
