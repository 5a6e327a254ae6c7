import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from attribution.core.errors import InputError
from attribution.corpus import files, json_rows
from attribution.corpus.files import compression_of
from attribution.corpus.reading import ReadOptions
from attribution.cures.writing.file_copies import write_changed

RECORDS = [{"id": str(number), "text": f"café,\n{number}"} for number in range(1, 6)]


def without(path, records, **options):
    destination = Path(path).parent / "clean" / Path(path).name
    return write_changed(path, dict.fromkeys(records), destination, ReadOptions(**options)), destination


@pytest.mark.parametrize("dropped", [[], [1], [2, 3], [5], [1, 2, 3, 4]])
@pytest.mark.parametrize(
    "suffix", ["jsonl", "json", "csv", "tsv.gz", "jsonl.zst", "parquet", "parquet.gz", "arrow", "feather"]
)
def test_the_other_records_read_as_before(save, read, suffix, dropped):
    path = save(f"a.{suffix}", RECORDS)
    kept, copy = without(path, dropped)
    expected = [(it.own_id, it.text) for it in read(path) if it.record not in dropped]
    assert [(it.own_id, it.text) for it in read(str(copy))] == expected
    assert kept == len(expected)
    assert compression_of(copy) == compression_of(Path(path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "before", "second", "after"),
    [
        ("a.jsonl", '{"text":"é"}\r\n\r\n', '{"text": "b"}\r\n', 'broken\n{ "text" : 1.50 }'),
        ("a.json", ' [ {"text":"é"}', ',\n\t{"text": "b"}', ' , {"text": 1.50}\n]\n'),
        ("a.json", '{"v": 1, "data": [{"text":"é"}', ', {"text": "b"}', '], "z": [1, 2]}'),
        ("a.csv", 'Title\r\nid;text\r\n1;"é"\r\n', '2;"b\r\nb"\r\n', ";\r\n3;c"),
        ("a.txt", "\né\n", "\n\nb\nb\n", "\nc\n\n"),
    ],
)
def test_text_is_copied_byte_for_byte(save, name, before, second, after, encoding):
    _, copy = without(save(name, (before + second + after).encode(encoding)), [2])
    assert copy.read_bytes() == (before + after).encode(encoding)


@pytest.mark.parametrize("dropped", [[1], [5], [1, 2, 3, 4, 5]])
def test_an_array_stays_valid_json(save, dropped):
    _, copy = without(save("a.json", RECORDS), dropped)
    assert json.loads(copy.read_text()) == [it for it in RECORDS if int(it["id"]) not in dropped]


def test_an_overlong_line_is_one_record(save, read, monkeypatch):
    for module in (files, json_rows):
        monkeypatch.setattr(module, "MAX_RECORD_CHARACTERS", 100)
    path = save("a.jsonl", [{"text": "a"}, {"text": "x" * 1000}, {"text": "b"}])
    _, invalid, last = read(path, skip_invalid=True)
    assert (invalid.line, last.record) == (2, 3)
    assert without(path, [2])[1].read_text() == '{"text": "a"}\n{"text": "b"}\n'


def test_parquet_keeps_its_schema_and_codec(save):
    path = save("a.parquet", RECORDS)
    pq.write_table(pq.read_table(path).replace_schema_metadata({"by": "lab"}), path, compression="gzip")
    _, copy = without(path, [1])
    assert pq.read_schema(copy).equals(pq.read_schema(path), check_metadata=True)
    assert pq.read_metadata(copy).row_group(0).column(0).compression == "GZIP"


def test_nothing_is_overwritten(save):
    path = save("a.jsonl", RECORDS)
    before = Path(path).read_bytes()
    with pytest.raises(InputError, match="already exists"):
        write_changed(path, {1: None}, Path(path), ReadOptions())
    assert Path(path).read_bytes() == before


def test_a_failure_leaves_nothing_behind(save, tmp_path):
    with pytest.raises(InputError, match="5 records, so no record 6"):
        without(save("a.jsonl", RECORDS), [6])
    assert list((tmp_path / "clean").iterdir()) == []
