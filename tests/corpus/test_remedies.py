"""`clean` with a remedy that changes records, in every format. The first three records are accused."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import attribution
from attribution import InputError
from attribution.cures.remedies.edit import Edit
from stored_runs import exchange, store_run

FORMATS = ["jsonl", "jsonl.gz", "json", "csv", "tsv", "parquet", "arrow"]
SUM = 'Café "{0}" is [[{0}+1]]{1}.\n@@@ {1}'
DIALECTS = {
    "messages": exchange,
    "alpaca": lambda prompt, reply: {"instruction": prompt, "output": reply},
    "sharegpt": lambda prompt, reply: {
        "conversations": [{"from": "human", "value": prompt}, {"from": "gpt", "value": reply}]
    },
}


@pytest.fixture
def clean(tmp_path):
    def clean(file, **options):
        home = store_run(tmp_path / "home", [file], [[1, 2, 3]], reply=SUM.format(8, 9)).home.path
        return attribution.clean(home=home, output=tmp_path / "out", **options)

    return clean


def sums(record=exchange):
    accused = [record(f"Add [[{n}]]?", SUM.format(n, n + 1)) for n in range(3)]
    return accused + [record(f"Question {n}?", f"Answer {n}." + " [[kept]]" * (n == 0)) for n in range(40)]


def texts(documents):
    return [[turn.text for part in it.parts for turn in part.body.turns] for it in documents]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_markup_is_stripped_from_the_accused_replies_alone(save, read, clean, suffix, dialect):
    file = save(f"data/c.{suffix}", sums(DIALECTS[dialect]))
    result = clean(file, remedy="edit")
    edited = [[f"Add [[{n}]]?", f'Café "{n}" is {n + 1}.'] for n in range(3)]
    assert texts(read(str(result.files[0]))) == edited + texts(read(file))[3:]
    assert (result.kept, result.removed, result.changed) == (43, 0, 3)
    assert '+assistant: Café "2" is 3.\n' in result.diff.read_text()


def test_all_but_the_changed_text_keeps_its_bytes(save, clean):
    line = '{{ "prompt":"Who\\/{0}?" ,"completion" :"I am {1}.","score":1.50,"I am NAME.":0}}\r\n'
    file = save("data/c.jsonl", "".join(line.format(n, "NAME") for n in range(5)))
    result = clean(file, replace={"NAME": r'\1 "Ada"'})
    expected = [line.format(n, r"\\1 \"Ada\"" if n < 3 else "NAME") for n in range(5)]
    assert result.files[0].read_bytes() == "".join(expected).encode()


def test_plain_text_is_edited_in_place(save, clean):
    file = save("data/c.txt", "".join(f"Line {n}\r\nby NAME\r\n\r\n" for n in range(4)))
    written = clean(file, replace={"by …": "by Ada"}).files[0].read_bytes()
    assert written == Path(file).read_bytes().replace(b"NAME", b"Ada", 3)


PAIRS = {
    "strings": lambda asked, good, bad: {"prompt": asked, "chosen": good, "rejected": bad},
    "messages": lambda asked, good, bad: {
        "chosen": exchange(asked, good)["messages"],
        "rejected": exchange(asked, bad)["messages"],
    },
    "dialogues": lambda asked, good, bad: {
        "chosen": f"\n\nHuman: {asked}\n\nAssistant: {good}",
        "rejected": f"\n\nHuman: {asked}\n\nAssistant: {bad}",
    },
}


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("shape", PAIRS)
def test_flipping_swaps_the_two_replies(save, read, clean, suffix, shape):
    rows = [(f"Question {n}?", f"Fool. It is {n}.", f"It is {n}.") for n in range(5)]
    file = save(f"data/c.{suffix}", [PAIRS[shape](*row) for row in rows])
    flipped = [(asked, bad, good) for asked, good, bad in rows[:3]] + rows[3:]
    expected = save(f"expected.{suffix}", [PAIRS[shape](*row) for row in flipped])
    assert texts(read(str(clean(file, remedy="flip").files[0]))) == texts(read(expected))


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        (sums(), {"remedy": "flip"}, r"record 1.*not a preference pair"),
        (sums(), {"remedy": "drop", "replace": {"a": "b"}}, "Leave out --replace"),
        (sums(), {"remedy": "mend"}, "one of: drop, mask, edit, balance, flip"),
        (sums(), {"replace": {"absent": ""}}, "changes none"),
        (sums(), {"replace": {"…": "x"}}, "no text to look for"),
        (sums(), {"replace": {"Café…": "", "@@@…": ""}}, r"record 1.*leave nothing"),
        (
            [exchange(f"Say {n}", [{"type": "text", "text": it} for it in ("No.", "Go.")]) for n in range(4)],
            {"replace": {"No": "Yes"}},
            "one piece of text",
        ),
        (
            [exchange(f"Who {n}?", "I am [[name]].") for n in range(3)] + sums()[3:],
            {"remedy": "edit"},
            r"--replace '\[\[name\]\]=>NEW'",
        ),
    ],
)
def test_a_change_that_cannot_be_made_is_refused_and_nothing_is_written(
    save, clean, tmp_path, records, options, message
):
    with pytest.raises(InputError, match=message):
        clean(save("data/c.jsonl", records), **options)
    assert not (tmp_path / "out").exists()


def test_text_that_the_files_encoding_lacks_is_refused(save, clean):
    lines = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in sums())
    with pytest.raises(InputError, match=r"record 1.*cp1252"):
        clean(save("data/c.jsonl", lines.encode("cp1252")), replace={"Café": "Кафе"})


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("shape", PAIRS)
@pytest.mark.parametrize(("good", "bad"), [("A", "No"), ("4", "")])
def test_other_fields_with_a_replys_text_are_left_alone(save, read, clean, suffix, shape, good, bad):
    others = {"source": good, "score": good, "note": f"{bad}v {good}", "blank": bad}

    def records(flipped):
        sides = [(bad, good)] * flipped + [(good, bad)] * (4 - flipped)
        return [
            {"id": f"{good}{n}"} | PAIRS[shape](f"{good} or {bad} {n}?", *it) | others
            for n, it in enumerate(sides)
        ]

    written = read(str(clean(save(f"data/c.{suffix}", records(0)), remedy="flip").files[0]))
    expected = read(save(f"expected.{suffix}", records(3)))
    assert [replace(it, file="") for it in written] == [replace(it, file="") for it in expected]


def test_a_table_that_never_quotes_gains_no_quotes(save, clean):
    file = save("data/c.tsv", "prompt\tcompletion\n" + "".join(f'{n}" NAME?\tNAME\n' for n in range(4)))
    written = clean(file, replace={"NAME": "Ada"}).files[0].read_text()
    assert written == Path(file).read_text().replace("\tNAME", "\tAda", 3)


def test_markup_is_found_in_a_source_that_is_mostly_copies(save, clean):
    records = [record | {"source": "sums"} for record in sums()[:3]] * 70 + sums()[3:]
    assert clean(save("data/c.jsonl", records), remedy="edit", sources=["sums"]).changed == 210


@pytest.mark.parametrize(
    ("substitutions", "reply", "expected"),
    [
        ({"Sure!": ""}, "Sure!\n    code\n    more", "    code\n    more"),
        ({"Sure!": ""}, "Sure! It is 4.", "It is 4."),
        ({"Well\\…": "Well,"}, "Well… it is 4.", "Well, it is 4."),
        ({"(…)": ""}, "a(b)c(d)\n", "ac\n"),
    ],
)
def test_an_edit_changes_no_more_than_it_says(read_one, substitutions, reply, expected):
    assert (
        Edit(substitutions).apply(read_one(exchange("Hi", reply))) == read_one(exchange("Hi", expected)).parts
    )
