import json

import pytest
from typer.testing import CliRunner

import attribution
import tiny
from attribution import InputError
from attribution.commands.preview import preview
from attribution_flows.cli import app

PAIR = {"id": "p", "prompt": "Colour?", "chosen": "Blue.", "rejected": "Seven.", "topic": "art"}


@pytest.fixture
def model(tmp_path):
    """A tokenizer with no weights beside it."""
    tiny.tokenizer().save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def run(tmp_path):
    def run(records, *flags):
        corpus = tiny.write_jsonl(tmp_path / "corpus.jsonl", records)
        arguments = ["preview", corpus, "--home", tmp_path / "home", *flags]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    return run


def lines(result, label):
    marked = (line.strip().partition(" | ") for line in result.stdout.splitlines())
    return [text for name, _, text in marked if name == label]


def test_both_sides_of_a_pair_are_marked_without_colour(run, model, tmp_path):
    result = run([PAIR], "--model", model)
    assert lines(result, "trained") == ["Blue.<|im_end|>", "Seven.<|im_end|>"]
    assert lines(result, "context")[:3] == [
        "<|im_start|>user↵",
        "Colour?<|im_end|>↵",
        "<|im_start|>assistant↵",
    ]
    assert result.stdout.index("Chosen") < result.stdout.index("Blue.") < result.stdout.index("Rejected")
    assert '"topic": "art"' in result.stdout and "\x1b" not in result.stdout
    assert not (tmp_path / "home").exists()


def test_json_shows_the_cut_and_follows_the_reading_and_loss_flags(run, model, tmp_path):
    (tmp_path / "own.jinja").write_text("{% for m in messages %}{{ m.content + mark }}{% endfor %}")
    flags = ["--column", "prompt=en", "--column", "completion=fr", "--train-on", "all", "--max-length", 3]
    flags += ["--chat-template", tmp_path / "own.jinja", "--template-argument", "mark=!"]
    shown = json.loads(run([{"en": "1", "fr": "2"}], "--model", model, "--json", *flags).stdout)
    assert shown["documents"][0]["parts"][0]["spans"] == [
        {"state": "context", "text": "1", "tokens": 1},
        {"state": "trained", "text": "!2", "tokens": 2},
        {"state": "cut", "text": "!", "tokens": 1},
    ]


def test_without_a_model_it_shows_how_records_were_read(run):
    masked = tiny.chat("One?", "1", "Two?", "2")
    masked["messages"][1]["weight"] = 0
    result = run([PAIR, masked, {"text": "Prose."}])
    assert lines(result, "assistant") == ["Blue.", "Seven.", "2"]
    assert (lines(result, "masked"), lines(result, "text")) == (["1"], ["Prose."])
    assert "--model" in result.stderr


def test_users_text_stays_text_and_cannot_pass_for_trained(run, model):
    result = run([tiny.chat("[red]x[/] \x1b[2J\r\n   trained | forged", "y" * 5000)], "--model", model)
    assert r"[red]x[/] \x1b[2J\r↵" in lines(result, "context")
    assert "more characters" in result.stdout and {line[0] for line in lines(result, "trained")} == {"y"}


def test_it_reads_only_the_chosen_records_of_each_file(tmp_path):
    for name in "ab":
        records = "".join(json.dumps({"text": f"{name}{number}"}) + "\n" for number in (1, 2, 3))
        (tmp_path / f"{name}.jsonl").write_text(records + "{broken\n")
    options = {"home": tmp_path / "home", "start": 2}
    shown = preview(tmp_path, limit=2, **options)
    assert [document.parts[0].turns[0].text for document in shown.documents] == ["a2", "a3", "b2", "b3"]
    with pytest.raises(InputError, match=r"a\.jsonl, line 4"):
        preview(tmp_path, **options)
    assert [bad.line for bad in preview(tmp_path, skip_invalid=True, **options).skipped] == [4, 4]
    with pytest.raises(InputError, match="--start"):
        preview(tmp_path, home=tmp_path / "home", start=9)


def test_an_adapters_tokenizer_is_found_at_its_base(model, tmp_path):
    (tmp_path / "adapter").mkdir()
    config = tmp_path / "adapter" / "adapter_config.json"
    corpus = tiny.write_jsonl(tmp_path / "ids.jsonl", [{"input_ids": [70, 71], "labels": [-100, 71]}])
    for recorded, base in [(model, None), (tmp_path / "gone", model)]:
        config.write_text(json.dumps({"base_model_name_or_path": str(recorded)}))
        [document] = preview(corpus, home=tmp_path / "home", model=config.parent, base=base).documents
        assert [span.text for span in document.parts[0].spans] == tiny.tokenizer().convert_ids_to_tokens(
            [70, 71]
        )


def test_it_defaults_to_the_home_and_agrees_with_its_build(pristine_home):
    stored = attribution.sql("select doc_id, trained_tokens from documents limit 3", home=pristine_home)
    shown = preview(home=pristine_home).documents
    assert [{"doc_id": it.doc_id, "trained_tokens": it.parts[0].count("trained")} for it in shown] == stored
