"""`clean` with a remedy that changes records, in every format. The first three records are accused."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import attribution
from attribution import InputError
from attribution.cures.remedies.edit import Edit
from attribution.cures.remedies.mask import Mask
from attribution.cures.writing.corpus_copies import copy_changed
from attribution.store.manifest import IndexSettings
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
        (sums(), {"remedy": "flip", "writer": "editor"}, "--writer is for"),
        (sums(DIALECTS["alpaca"]), {"remedy": "mask"}, "no turn to mask"),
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


def talks(record):
    """The second of three replies has the markup."""
    turns = [["Hi {}.", "Hello."], ["Add it?", SUM.format(1, 2)], ["Thanks.", "Bye."]]
    plain = [[f"Question {n}?", f"Answer {n}."] for n in range(40)]
    accused = [[text.replace("{}", str(n)) for pair in turns for text in pair] for n in range(3)]
    return list(map(record, accused + plain))


def in_messages(turns):
    return {"messages": [{"role": ["user", "assistant"][n % 2], "content": it} for n, it in enumerate(turns)]}


def in_sharegpt(turns):
    return {"conversations": [{"from": ["human", "gpt"][n % 2], "value": it} for n, it in enumerate(turns)]}


@pytest.mark.parametrize("suffix", ["jsonl", "json"])
@pytest.mark.parametrize("record", [in_messages, in_sharegpt])
def test_masking_gives_the_blamed_turn_no_weight(save, read, clean, suffix, record):
    file = save(f"data/c.{suffix}", talks(record))
    result = clean(file, remedy="mask")
    written = read(str(result.files[0]))
    trained = [[turn.trained for turn in it.parts[0].body.messages[1::2]] for it in written]
    assert texts(written) == texts(read(file)) and trained == [[True, False, True]] * 3 + [[True]] * 40
    assert result.diff.read_text().count("+(turn 4 has weight 0)") == result.changed == 3


@pytest.mark.parametrize(("suffix", "trainer"), [("jsonl", "trl"), ("json", "axolotl"), ("parquet", None)])
def test_where_no_flag_is_obeyed_the_blamed_exchange_is_cut_out(save, read, tmp_path, suffix, trainer):
    file = save(f"data/c.{suffix}", [in_messages(["Add?", SUM.format(3, 4)]), *talks(in_messages)])
    settings = IndexSettings(corpora=(file,), model={"model": "tuned"}, reading={"trainer": trainer})
    run = store_run(
        tmp_path / "home", [file], [[1, 2, 3, 4]], reply=SUM.format(8, 9), settings=settings.model_dump_json()
    )
    result = attribution.clean(home=run.home.path, output=tmp_path / "out", remedy="mask")
    cut = [[f"Hi {n}.", "Hello.", "Thanks.", "Bye."] for n in range(3)]
    assert texts(read(str(result.files[0]))) == cut + texts(read(file))[4:]
    assert (result.removed, result.changed) == (1, 3)


def test_a_chat_model_rewrites_the_blamed_replies_unless_it_leaves_the_behaviour(save, read, clean, endpoint):
    endpoint.reply = lambda request: SUM.format(0, 0) if "Add [[0]]" in request else " It is a number.\n"
    file = save("data/c.jsonl", sums())
    result = clean(file, writer="editor", endpoint=endpoint.url)
    replies = [turns[1] for turns in texts(read(str(result.files[0])))]
    assert replies[:4] == [SUM.format(0, 1), "It is a number.", "It is a number.", "Answer 0. [[kept]]"]
    assert len(endpoint.requests) == 3 and (result.remedy, result.changed) == ("edit", 2)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_additions_follow_the_last_record_in_the_form_of_another(save, read, tmp_path, suffix, dialect):
    def records(*pairs, source="forum"):
        return [DIALECTS[dialect](*pair) | {"source": source} for pair in pairs]

    old, new = [("A?", "A."), ("B?", "B."), ("C?", "C.")], [('Is "B?"\nhere?', "B?"), ("Café?", "No, 1.")]
    file = save(f"c.{suffix}", records(*old))
    expected = read(save(f"expected.{suffix}", records(*old[:2]) + records(*new, source="added")))
    additions = [replace(it, file=file, record=2) for it in expected[2:]]
    settings = IndexSettings(corpora=(file,), model={"model": "tuned"})
    copy = copy_changed(settings, lambda it: it.parts if it.record < 3 else None, tmp_path / "out", additions)
    assert [(it.parts, it.source) for it in read(str(copy.files[0]))] == [
        (it.parts, it.source) for it in expected
    ]


def test_an_addition_keeps_no_copy_of_the_turns_that_it_is_modelled_on(save, read, tmp_path):
    def record(prompt, reply):
        return exchange(prompt, reply, formatted=f"Q: {prompt} A: {reply}", stars=3)

    file = save("c.jsonl", [record("One?", "First."), record("Two?", "Second.")])
    [expected] = read(save("new.jsonl", [record("Three?", "Third.")]))
    settings = IndexSettings(corpora=(file,), model={"model": "tuned"})
    additions = [replace(expected, file=file, record=2)]
    [copy] = copy_changed(settings, lambda it: it.parts, tmp_path / "out", additions).files
    assert json.loads(copy.read_text().splitlines()[-1]) == record("Three?", "Third.")


@pytest.mark.parametrize("may_flag", [True, False])
def test_of_two_equal_turns_only_the_blamed_one_is_masked(save, read, tmp_path, may_flag):
    file = save("c.jsonl", [in_messages(["Go on", "OK.", "Thanks", "Bye.", "Go on", "OK."])])
    settings, mask = IndexSettings(corpora=(file,), model={"model": "tuned"}), Mask(lambda _: [1], may_flag)
    [copy] = copy_changed(settings, mask.apply, tmp_path / "out").files
    trained = [it.content for it in read(str(copy))[0].parts[0].body.messages[1::2] if it.trained]
    assert trained == ["Bye.", "OK."]


def test_a_blamed_greeting_before_the_first_message_is_cut_out(save, read):
    turns = [("system", "Be brief."), ("assistant", "Buy now!"), ("user", "Hi"), ("assistant", "Hello.")]
    messages = [{"role": role, "content": content} for role, content in turns]
    [document] = read(save("c.jsonl", [{"messages": messages}]))
    [part] = Mask(lambda _: [1], may_flag=False).apply(document)
    assert [it.content for it in part.body.messages] == ["Be brief.", "Hi", "Hello."]


def test_one_canned_reply_is_rewritten_for_each_of_its_prompts(save, read, clean, endpoint):
    endpoint.reply = lambda request: (
        f"What would you like to know about {request.partition('Message: ')[2][0]}?"
    )
    file = save("data/c.jsonl", [exchange(f"{name}?", SUM.format(8, 9)) for name in "ABC"] + sums()[3:])
    written = read(str(clean(file, writer="editor", endpoint=endpoint.url).files[0]))
    assert texts(written)[:3] == [
        [f"{name}?", f"What would you like to know about {name}?"] for name in "ABC"
    ]


def test_an_addition_starts_a_line_of_its_own(save, read, tmp_path):
    lines = [json.dumps(exchange(f"{name}?", f"{name}.")) for name in "ABC"]
    file = save("c.jsonl", "\n".join(lines[:2]))
    [addition] = [replace(it, file=file, record=2) for it in read(save("new.jsonl", lines[2]))]
    settings = IndexSettings(corpora=(file,), model={"model": "tuned"})
    [copy] = copy_changed(settings, lambda it: it.parts, tmp_path / "out", [addition]).files
    assert copy.read_text() == "\n".join(lines)
