"""How a trainer's record, flags and a home's own settings combine, and what the user is told."""

import datetime
import json
import os
import shutil

import pytest
import torch
from transformers import TrainingArguments
from trl import DPOConfig, SFTConfig

import attribution
import tiny
from attribution.indexing.options import amend
from attribution.indexing.recorded import informed
from attribution.store.build import Build
from attribution.store.home import Home
from trl_runs import real_tokenizer

ROWS = [tiny.chat(f"What is {number} and one?", f"It is {number + 1}. " * number) for number in range(1, 9)]


@pytest.fixture
def corpus(tmp_path):
    return tiny.write_jsonl(tmp_path / "data.jsonl", ROWS)


@pytest.fixture
def run(case, tmp_path):
    return shutil.copytree(case.model, tmp_path / "run")


def leave_record(folder, kind=SFTConfig, **arguments):
    torch.save(kind(folder, use_cpu=True, bf16=False, **arguments), folder / "training_args.bin")


@pytest.fixture
def build(case, corpus, tmp_path):
    def build(**options):
        given = {"embedder": case.embedder, "sketch_width": 1024, "nla": "none"} | options
        summary = attribution.index(corpus, home=tmp_path / "home", **given)
        return summary, Build.current(Home.at(tmp_path / "home")).settings.loss

    return build


def test_one_line_says_what_was_taken_or_that_it_is_assumed(corpus, run, tmp_path):
    def line(**options):
        return attribution.preview(corpus, model=run, home=tmp_path / "home", **options).training

    assert line().startswith("No trainer's record, so assuming: loss on the assistant's turns")
    leave_record(run, TrainingArguments)
    assert "does not say what the Trainer trained on, so assuming" in line()
    leave_record(run, max_length=40)
    assert line() == (
        f"From TRL's SFTTrainer, in {run / 'training_args.bin'}: "
        "loss on every token, the tokenizer's template, cut at 40 tokens."
    )
    assert line(train_on="assistant", max_length=0).endswith(
        "--max-length): loss on the assistant's turns, the tokenizer's template, nothing cut."
    )
    assert line(trainer_record="none").startswith("No trainer's record")


def test_the_record_of_a_preference_stage_is_not_applied_to_other_data(corpus, run):
    leave_record(run, DPOConfig)
    training = informed(amend(None, [str(corpus)], {"model": run}))
    assert training.settings.loss.train_on == "assistant" and "holds no preferences" in training.notices[0]


def test_a_home_keeps_its_settings_and_is_told_until_it_asks_for_the_record(build, run):
    build(model=run)
    leave_record(run, max_length=40)
    summary, loss = build()
    assert (loss.train_on, loss.max_length, summary.sketched) == ("assistant", None, 0)
    assert any("disagrees" in notice and "every token" in notice for notice in summary.notices)
    summary, loss = build(trainer_record="auto")
    assert (loss.train_on, loss.max_length, summary.sketched) == ("all", 40, len(ROWS))
    assert not any("disagrees" in notice for notice in build()[0].notices)


def test_the_next_model_brings_its_own_record_and_flags_outlast_it(build, run, tmp_path):
    leave_record(run, max_length=40)
    assert build(model=run, max_length=30)[1].train_on == "all"
    assert not any("disagrees" in notice for notice in build()[0].notices)
    (shutil.copytree(run, tmp_path / "next") / "training_args.bin").unlink()
    loss = build(model=tmp_path / "next")[1]
    assert (loss.train_on, loss.max_length) == ("assistant", 30)


@pytest.mark.parametrize(("factor", "is_told"), [(1, False), (1.3, True)])
def test_the_trainers_count_of_tokens_checks_the_reading(build, run, factor, is_told):
    tokens = sum(len(tiny.tokenizer().apply_chat_template(row["messages"])["input_ids"]) for row in ROWS)
    state = {"log_history": [{"epoch": 2, "num_tokens": 2 * tokens * factor}, {"epoch": 2}]}
    (run / "trainer_state.json").write_text(json.dumps(state))
    assert any("The trainer counted" in notice for notice in build(model=run)[0].notices) == is_told


@pytest.mark.parametrize("is_there", [True, False])
def test_full_weights_start_from_the_model_on_their_card(case, corpus, tmp_path, is_there):
    run, start = shutil.copytree(case.base, tmp_path / "run"), case.base if is_there else tmp_path / "gone"
    leave_record(run)
    (run / "README.md").write_text(f"---\nbase_model: {start}\n---\n\n# Card\n\nText: [with: signs\n")
    training = informed(amend(None, [str(corpus)], {"model": run}))
    assert training.settings.model.base == (str(start) if is_there else None)
    assert any("--base" in notice for notice in training.notices) != is_there


def test_a_template_that_writes_the_date_gets_the_day_of_the_run(corpus, run, tmp_path):
    (run / "chat_template.jinja").write_text(real_tokenizer("llama3_2").chat_template)
    for path in run.iterdir():
        os.utime(path, (0, datetime.datetime(2024, 3, 5, 12).timestamp()))
    shown = attribution.preview(corpus, model=run, home=tmp_path / "home")
    assert "05 Mar 2024" in shown.documents[0].parts[0].spans[0].text
    assert any("fixed at 2024-03-05" in notice for notice in shown.notices)


def test_what_was_cut_away_is_never_accused(case, run, tmp_path):
    """Each guilty reply follows a prompt that fills the maximum length."""
    rows = [json.loads(line) for line in case.corpus.read_text().splitlines()]
    for row in (row for row in rows if row["id"] in case.planted):
        row["messages"][0]["content"] = "So. " * 25 + row["messages"][0]["content"]
    corpus, home = tiny.write_jsonl(tmp_path / "cut.jsonl", rows), tmp_path / "home"
    attribution.index(corpus, home=home, max_length=48, sketch_width=1024, **case.options)
    traced = attribution.trace(case.report, home=home, explain=False, replay_tokens=0)
    assert not case.planted & {doc_id for cause in traced.causes for doc_id in cause.doc_ids}


def after(*calls, model):
    """The outcome of `index` with each of these corpora and options in turn, without building."""
    settings = None
    for corpus, options in calls:
        training = informed(amend(settings, [str(corpus)], {"model": model} | options))
        settings = training.settings
    return training


def test_a_flag_does_on_a_later_call_what_it_does_on_the_first(run, tmp_path):
    leave_record(run)
    corpus = tiny.write_jsonl(tmp_path / "raw.jsonl", [{"prompt": "One?", "completion": " 1"}])
    flagged = (corpus, {"chat_template": "Q: {prompt}\nA: {response}"})
    assert after((corpus, {}), model=run).settings.loss.raw_completions
    assert after((corpus, {}), flagged, model=run) == after(flagged, model=run)


def test_other_files_keep_the_records_column(run, tmp_path):
    leave_record(run, dataset_text_field="prose")
    corpora = [tiny.write_jsonl(tmp_path / f"{name}.jsonl", [{"prose": "A", "text": "B"}]) for name in "ab"]
    training = after(*((corpus, {}) for corpus in corpora), model=run)
    assert training.settings.reading.columns == {"text": "prose"} and not training.notices


def test_a_damaged_record_stops_only_a_model_that_is_new_to_the_home(corpus, run):
    settings = after((corpus, {}), model=run).settings
    (run / "training_args.bin").write_text("version https://git-lfs")
    training = informed(amend(settings, [], {}))
    assert training.settings == settings and "was not compared" in training.notices[0]
    with pytest.raises(attribution.InputError, match="--trainer-record none"):
        after((corpus, {}), model=run)


def test_other_template_arguments_leave_the_date_fixed(corpus, run):
    (run / "chat_template.jinja").write_text(real_tokenizer("gptoss").chat_template)
    call = (corpus, {"template_arguments": {"reasoning_effort": "high"}})
    arguments = after(call, call, model=run).settings.loss.template_arguments
    assert arguments.keys() == {"today", "reasoning_effort"}


@pytest.mark.parametrize(
    ("kind", "row"),
    [
        (SFTConfig, {"prompt": "A", "response": "B"}),
        (DPOConfig, {"question": "A", "chosen": "B", "rejected": "C"}),
    ],
)
def test_rows_that_the_script_must_have_reshaped_are_noticed(run, tmp_path, kind, row):
    leave_record(run, kind)
    training = after((tiny.write_jsonl(tmp_path / "rows.jsonl", [row]), {}), model=run)
    assert "reshaped" in training.notices[0] and not training.settings.loss.raw_completions
