import json

import pytest

import attribution
from attribution import InputError
from attribution.cures.selection import Selection
from attribution.store.stored_run import StoredRun
from attribution.store.tables.of_runs import CANDIDATES
from stored_runs import numbered, store_run, write_lines


@pytest.fixture
def run(tmp_path):
    """Causes d1 to d3 and d5 to d6, of ten documents in two files."""
    files = (
        write_lines(tmp_path / "a.jsonl", numbered(3)),
        write_lines(tmp_path / "b.jsonl", numbered(10)[3:]),
    )
    return store_run(tmp_path / "home", files, [[1, 2, 3], [5, 6]])


def chosen(run, **fields):
    contents = Selection(**fields).contents(StoredRun(run.home, run.run_id))
    return [row["rank"] for row in run.rows(CANDIDATES) if row["content_hash"] in contents]


def test_each_field_chooses_and_several_narrow(run):
    assert chosen(run) == [1, 2, 3, 5, 6]
    assert chosen(run, causes=[2]) == [5, 6]
    assert chosen(run, top=4) == [1, 2, 3, 4]
    assert chosen(run, ids=["d9", "d2"]) == [2, 9]
    assert chosen(run, where="candidates.rank > 5") == [6, 7, 8, 9, 10]
    assert chosen(run, where="rank > 1", causes=[1, 2], top=3) == [2, 3, 5]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffd2\r\n\r\n d9 \r\n",
        'text,doc_id\n"two\nlines",d2\nx,d9\n',
        '["d2", "d9"]',
        '[{"doc_id": "d2"},\n {"doc_id": "d9"}]',
        '{"doc_id": "d2"}\n{"doc_id": "d9"}\n',
    ],
)
def test_ids_are_read_from_a_file_in_any_form(run, tmp_path, text):
    (tmp_path / "ids").write_text(text)
    assert chosen(run, ids=tmp_path / "ids") == [2, 9]


def test_a_choice_that_cannot_be_met_is_refused(run, tmp_path):
    for fields, message in [
        ({"top": 0}, "above zero"),
        ({"ids": []}, "no document is listed"),
        ({"ids": "absent.txt"}, "no such file"),
        ({"ids": tmp_path / "a.jsonl"}, "entry 1 has no doc_id"),
        ({"where": "colour = 1"}, "whose columns are"),
        ({"where": f"doc_id in (select id from '{tmp_path}/a.jsonl')"}, "disabled"),
        ({"causes": [1], "where": "rank > 3"}, "meets all"),
    ]:
        with pytest.raises(InputError, match=message):
            chosen(run, **fields)


def test_the_latest_review_counts_in_every_run_of_that_report(run, tmp_path):
    for item, verdict in [("d1", "reject"), ("d2", "reject"), ("d1", "confirm"), ("d8", "confirm")]:
        attribution.review(item, verdict, reviewer="Ann", home=run.home.path)
    assert chosen(run) == [1, 3, 5, 6, 8]
    assert chosen(run, top=3) == chosen(run, ids=["d1", "d2", "d3"]) == [1, 3]
    assert [(row.grader, row.reviews) for row in attribution.agreement(home=run.home.path)] == [("trace", 2)]
    again = store_run(run.home.path, run.settings.corpora, [[1, 2]])
    other = store_run(run.home.path, run.settings.corpora, [[1, 2]], title="Another behaviour")
    assert (len(again.accused()), len(other.accused())) == (1, 2)
    cleaned = attribution.clean(
        sources=["a.jsonl"], run=run.run_id, output=tmp_path / "out", home=run.home.path
    )
    assert json.loads(cleaned.files[0].read_text())["id"] == "d2"


def test_clean_counts_each_file_and_warns_of_an_empty_one(run, tmp_path, caplog):
    cleaned = attribution.clean(output=tmp_path / "out", home=run.home.path)
    assert [(file.copy.name, file.kept, file.removed) for file in cleaned.by_file] == [
        ("a.jsonl", 0, 3),
        ("b.jsonl", 5, 2),
    ]
    assert "a.jsonl is left with no documents" in caplog.text and "b.jsonl" not in caplog.text
    assert chosen(run, ids=cleaned.removed_list) == chosen(run)


def test_the_advice_on_a_broken_line_can_be_followed(run, tmp_path):
    with (tmp_path / "b.jsonl").open("a") as file:
        file.write('{"messages": [\n')
    with pytest.raises(InputError, match=r"b\.jsonl, line 8.*--skip-invalid"):
        attribution.clean(output=tmp_path / "out", home=run.home.path)
    cleaned = attribution.clean(output=tmp_path / "out", skip_invalid=True, home=run.home.path)
    assert cleaned.removed == 5 and cleaned.files[1].read_text().endswith('{"messages": [\n')
