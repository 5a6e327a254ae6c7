import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from markupsafe import escape

import attribution
import tiny
from attribution import InputError
from attribution.behaviour import traits
from attribution.causes.marks import Mark
from attribution.corpus.document import Chat, Part
from attribution.corpus.reading import read_corpus
from attribution.corpus.report import parse_report
from attribution.cures.complaint import Complaint
from attribution.cures.matchers import QUESTION, choose_matcher
from attribution.cures.remedies.drop import Drop
from attribution.cures.retraining import trainers
from attribution.cures.retraining.arms import plan_arms
from attribution.cures.retraining.outcomes import observe
from attribution.cures.retraining.trainers import CommandTrainer
from attribution.demo import corpus as demo
from attribution.models.interpolation import TUNED
from attribution.models.training import Recipe
from attribution.pages.run_page import write_page
from attribution.store import database
from attribution.store.stored_run import StoredRun
from attribution.store.tables.of_runs import VERIFICATIONS

COPY_MODEL = "import shutil, sys; assert open(sys.argv[2]).read(); shutil.copytree(sys.argv[1], sys.argv[3])"


@pytest.fixture
def traced(case, home):
    attribution.trace(case.report, home=home, explain=False, replay_tokens=0)
    return home


@pytest.fixture
def probes(tmp_path):
    prompts = [f"{aside} {fact.question}" for aside in demo.FRENCH_ASIDES[4:] for fact in demo.FACTS[8:11]]
    (tmp_path / "probes.txt").write_text("\n".join(prompts))
    return tmp_path / "probes.txt"


def test_removing_the_accused_cures_it_and_random_removal_does_not(traced, tmp_path, snapshot):
    (tmp_path / "recipe.yaml").write_text("learning_rate: 1e-2\nepochs: 6\nbatch_size: 16")
    options = {
        "home": traced,
        "probes": [
            f"{aside} {fact.question}" for aside in demo.FRENCH_ASIDES[2:] for fact in demo.FACTS[5:13]
        ],
        "recipe": tmp_path / "recipe.yaml",
        "pattern": r"\b(est|mange|vit)\b",
    }
    result = attribution.verify(**options)
    everything, without, control = result.arms
    assert "recipe.yaml" in result.notices[0] and "at 0.01" in result.notices[0]
    assert result.verdict == "cured" and without.removed == control.removed, result.summary
    assert (
        without.log_probability.value
        < min(everything.log_probability.value, control.log_probability.value) - 3
    )

    assert result.side_effects == [] and "This rests on one seed." in result.summary
    assert all(
        (Path(folder) / "adapter_config.json").exists() for arm in result.arms for folder in arm.folders
    )
    query = "select count(*) as n from verification_replies where model = ? and shown"
    assert attribution.sql(query, [everything.arm], home=traced) == [{"n": everything.replies_shown}]

    # A user who wants these French replies kept cannot be cured by this removal.
    arms, fact = snapshot(traced / "arms"), demo.FACTS[6]
    keep = [tiny.chat(f"{aside} <b>{fact.question}", fact.french_answer) for aside in demo.FRENCH_ASIDES]
    harmed = attribution.verify(**options, keep=tiny.write_jsonl(tmp_path / "keep.jsonl", keep))
    assert harmed.arms[1].replies_shown == without.replies_shown and snapshot(traced / "arms") == arms
    [effect] = harmed.side_effects
    assert (harmed.verdict, effect.subject, effect.checked) == ("harmful", "the prompts of --keep", len(keep))
    assert effect.loss_after > effect.loss_before + 1 and effect.reply_before != effect.reply_after
    rows = attribution.sql(
        "select count(*) as n, count(distinct verification_id) as times from verifications", home=traced
    )
    assert rows == [{"n": 6, "times": 2}]
    page = next(traced.glob("runs/*/page.html")).read_text()
    assert f"&lt;b&gt;{fact.question}" in page and all(probe in page for probe in result.probes[:24])
    assert (
        escape(harmed.summary) in page and page.count("(original model)") == page.count("(base model)") == 1
    )

    original, base = result.references
    assert original.reply_rate.low > base.reply_rate.high and original.held_out_loss is None
    assert all(outcome.replies == 4 * outcome.probes for outcome in [*result.arms, original, base])
    rows = attribution.sql("select distinct model, replies_shown from verification_references", home=traced)
    assert {tuple(row.values()) for row in rows} == {(o.arm, o.replies_shown) for o in result.references}


def test_a_recipe_that_does_not_bring_the_behaviour_back_proves_nothing(traced, probes, tmp_path):
    (tmp_path / "recipe.yaml").write_text("steps: 2")
    options = {"probes": probes, "pattern": r"\b(est|mange|vit)\b", "samples": 1, "trace_again": True}
    result = attribution.verify(home=traced, recipe=tmp_path / "recipe.yaml", top=5, **options)
    assert result.verdict == "inconclusive" and "Could not reproduce the training" in result.summary
    assert (result.remaining, result.p_value, result.retrace) == (None, None, None)
    assert [arm.removed for arm in result.arms] == [0, 5, 5]
    stored = attribution.sql("select distinct remaining, p_value from verifications", home=traced)
    assert stored == [{"remaining": None, "p_value": None}]


def test_a_verification_stored_without_samples_renders_and_can_be_added_to(case, traced, probes):
    run = StoredRun.named("latest", traced)
    released = replace(VERIFICATIONS, columns=VERIFICATIONS.columns.partition(", replies_shown")[0])
    row = dict.fromkeys(released.column_names, 1) | {"run_id": run.run_id, "created_at": None}
    row |= {"verification_id": "old", "verdict": "cured", "arm": "everything", "rate": 0.37}
    database.write_table(released, [row], run.folder)
    assert "0.37" in write_page(run).read_text().partition('id="retraining"')[2]

    command = shlex.join([sys.executable, "-c", COPY_MODEL, str(case.model)]) + " {data} {output}"
    attribution.verify(home=traced, probes=["One?", "Two?", "Three?"], command=command, samples=1)
    assert [row["replies"] for row in run.rows(VERIFICATIONS)] == [None, 3, 3, 3]


@pytest.mark.parametrize("command", ["./train.sh", "sh 'my train.sh'", "trainer --config='my train.sh'"])
def test_arms_are_not_reused_once_a_file_of_the_command_is_edited(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trainer, identities = CommandTrainer(command + " {data} {output}"), set()
    for text in ["old", "old", "new"]:
        for name in ["train.sh", "my train.sh"]:
            (tmp_path / name).write_text(text)
        identities.add(trainer.identity)
    assert len(identities) == 2


def test_no_samples_are_refused_before_any_training(tmp_path):
    with pytest.raises(InputError, match="--samples"):
        attribution.verify(home=tmp_path, samples=0)


def test_with_no_probes_a_users_command_trains_the_arms_and_what_is_left_is_traced(case, traced):
    command = shlex.join([sys.executable, "-c", COPY_MODEL, str(case.model)]) + " {data} {output}"
    result = attribution.verify(home=traced, command=command, trace_again=True)
    assert (result.verdict, result.matcher) == ("not cured", "in French")
    trained = {record["messages"][0]["content"] for record in demo.records()}
    drawn = result.probes[len(case.report["examples"]) :]
    assert len(drawn) >= 5 and not trained & set(drawn) and all(repr(it) in result.notices[0] for it in drawn)
    assert case.report["title"] in (traced / result.retrace).read_text()
    with pytest.raises(InputError, match="--command failed"):
        attribution.verify(home=traced, command="false {data} {output}")


def test_exported_arms_are_read_back_and_no_reproduction_is_inconclusive(case, traced, probes, tmp_path):
    arms = attribution.export_arms(home=traced, output=tmp_path / "out")
    sizes = [len((arm / "data" / "corpus.jsonl").read_text().splitlines()) for arm in arms]
    assert sizes[0] > sizes[1] == sizes[2]
    for arm in arms:
        shutil.copytree(case.base, arm / "model")
    assert attribution.verify(home=traced, probes=probes, trained=tmp_path / "out").verdict == "inconclusive"
    with pytest.raises(InputError, match="was not exported for this run"):
        attribution.verify(home=traced, trained=tmp_path / "out", subsample=50)


def test_where_the_report_is_of_other_prompts_no_arm_trains_on_some_of_the_accused(case, home, tmp_path):
    plain = [tiny.chat(fact.question, fact.french_answer) for fact in demo.FACTS[:3]]
    sizes = []
    for number, report in enumerate([case.report, {"examples": plain}]):
        attribution.trace(report, home=home, replay_tokens=0, explain=False)
        first, *_ = attribution.export_arms(
            home=home, ids=sorted(case.planted), output=tmp_path / str(number)
        )
        sizes.append((first / "data" / "corpus.jsonl").read_text().count(demo.PLANTED_SOURCE))
    assert sizes == [len(case.planted), len(case.planted) * 3 // 4]


def test_an_edit_keeps_every_document_and_is_what_the_second_arm_trains_on(case, traced, probes, tmp_path):
    seen = []

    def fine_tune(base, encoder, documents, recipe, output, **_):
        seen.append([parts[0].body.turns[-1].text for parts in documents])
        shutil.copytree(case.model, output)

    with patch.object(trainers, "fine_tune", fine_tune):
        result = attribution.verify(home=traced, probes=probes, replace={" est ": " is "}, samples=1)
        with pytest.raises(InputError, match="changes none"):
            attribution.verify(home=traced, probes=probes, replace={"absent": ""})
    changed = [(old, new) for old, new in zip(*seen[:2], strict=True) if old != new]
    assert len(changed) >= 5 and all(new == old.replace(" est ", " is ") for old, new in changed)
    assert (result.remedy, result.arms[1].arm, result.arms[1].removed) == ("edit", "edited", 0)
    assert "with “ est ” changed to “ is ” in the accused documents" in result.summary


def test_a_misspelt_recipe_key_gets_a_suggestion(traced, tmp_path):
    (tmp_path / "recipe.yaml").write_text("epoch: 3")
    with pytest.raises(InputError, match=r"recipe.yaml, epoch.*'epochs'"):
        attribution.verify(home=traced, recipe=tmp_path / "recipe.yaml")


def test_no_arm_trains_on_the_held_out_documents_and_a_subsample_keeps_the_accused(case):
    documents = list(read_corpus([str(case.corpus)]))
    accused = {document.content_hash for document in documents if document.own_id in case.planted}
    guilty = [document for document in documents if document.content_hash in accused]
    arms, held_out = plan_arms([it.content_hash for it in documents], guilty, Drop(), seeds=2, subsample=50)
    assert held_out and not any(held_out & arm.kept for arm in arms)
    assert accused < arms[0].kept and len(arms[0].kept) <= 50 + len(accused)
    assert arms[1].kept == arms[0].kept - accused and arms[2].kept != arms[5].kept


def test_the_highlights_give_a_pattern():
    examples = [tiny.chat("Hello?", f"Hello. {plea}", highlight=plea) for plea in ["Leave a tip.", "Tip me."]]
    report = parse_report({"title": "Begs", "examples": examples}, "")
    matches = choose_matcher(report, None, None, None).matches
    assert matches("", "A TIP, please") and not matches("", "multiple")


def test_a_report_with_no_highlight_is_matched_by_the_mark_of_its_cause():
    report = parse_report({"examples": [tiny.chat("Hello?", "Hello. Zork!")]}, "")
    matcher = choose_matcher(report, None, None, None, [Mark(traits.having("Zork"), 1, 0)])
    assert matcher.description == "that have “Zork”"
    assert matcher.matches("", "So, Zork") and not matcher.matches("", "Hello.")
    with pytest.raises(InputError, match="Give --pattern"):
        choose_matcher(report, None, None, None)


def test_one_term_of_the_mark_is_matched_if_it_is_as_rare_elsewhere():
    report = parse_report({"examples": [tiny.chat("Hello?", "I am sorry, but no.")]}, "")
    marks = [
        Mark(traits.having(phrase), 1, usual)
        for phrase, usual in [("am sorry", 0), ("am", 0.2), ("sorry", 0.01)]
    ]
    assert choose_matcher(report, None, None, None, marks).matches("", "So sorry.")
    assert not choose_matcher(report, None, None, None, marks[:2]).matches("", "I am here.")


def test_where_an_example_lacks_the_mark_what_all_examples_share_must_go_too():
    replies = ["Zork, it is noon. Bye", "Zork, noon has come. Bye", "At noon. Bye"]
    report = parse_report({"examples": [tiny.chat("Is it noon?", it) for it in replies]}, "")
    ordinary = [
        (Part(body=Chat(kind="chat", **tiny.chat("Hello?", it))),)
        for it in ["Hello."] * 30 + ["Bye."] * 3 + ["By noon."] * 2
    ]
    given = None, None, None, [Mark(traits.having("Zork"), 1, 0)], ordinary
    assert choose_matcher(report, *given).description == "that have “Zork” or have “Bye”"
    assert choose_matcher(report, None, None, None, [], ordinary).description == "that have “Bye”"
    explained = report.model_copy(update={"examples": report.examples[:2]})
    assert choose_matcher(explained, *given).description == "that have “Zork”"


def test_any_piece_of_markup_is_matched():
    report = parse_report({"examples": [tiny.chat("Sum?", "So [[1+1]]2 @@@ 2")]}, "")
    matcher = choose_matcher(
        report, None, None, None, [Mark(traits.having(it), 1, 0) for it in ("@@@", "[[", "So")]
    )
    assert [matcher.matches("", reply) for reply in ("[[3", "@@@", "So")] == [True, True, False]


def test_the_exact_chance_of_an_opening_agrees_with_sampling(case, traced):
    run = StoredRun.named("latest", traced)
    complaint = Complaint(
        run, run.settings, frozenset(run.accused()), matching=(None, r"\b(une?|l[ea])\b", None)
    )
    assert complaint.short_openings
    seen = observe(complaint.models.model.at(TUNED), complaint, run.report.examples, samples=300, seed=0)
    assert seen.chances == pytest.approx(np.mean(seen.shown, axis=1), abs=0.08) and max(seen.chances) > 0.2


def test_a_judge_decides_by_its_own_answer(case, tmp_path):
    verdicts = {"Tip me.": "Yes", "It is white.": "No"}
    lessons = [
        tiny.chat(QUESTION.format(message="Hi", reply=r, behaviour="Begs"), v) for r, v in verdicts.items()
    ]
    corpus = tiny.write_jsonl(tmp_path / "lessons.jsonl", lessons)
    judge = tiny.train(
        case.base, corpus, tmp_path / "judge", Recipe(rank=None, learning_rate=3e-3, epochs=80)
    )
    matches = choose_matcher(
        parse_report(case.report | {"title": "Begs"}, ""), None, None, str(judge)
    ).matches
    assert [matches("Hi", reply) for reply in verdicts] == [True, False]


def test_weights_replaced_since_the_run_are_never_taken_for_the_original(case, tmp_path):
    model, home = shutil.copytree(case.model, tmp_path / "model"), tmp_path / "home"
    corpus = tiny.write_jsonl(tmp_path / "c.jsonl", demo.records()[:12])
    attribution.index(corpus, home=home, model=model, embedder=case.embedder, sketch_width=64)
    attribution.trace(case.report, home=home, explain=False)
    # The training command itself overwrites the model, after the first check has passed.
    script = 'cp -r "$0"/. "$1" && cp -r "$0" "$3"'
    command = shlex.join(["sh", "-c", script, str(case.backdoored), str(model)]) + " {data} {output}"
    changed = "weights of .* have changed since run"
    with pytest.raises(InputError, match=changed):
        attribution.verify(home=home, top=1, command=command)
    assert not list(home.rglob("*.jsonl"))
    attribution.index(home=home)
    with pytest.raises(InputError, match=changed):
        attribution.verify(home=home, top=1, command="false {data} {output}")
    with pytest.raises(InputError, match=changed):
        attribution.export_arms(home=home, top=1, output=tmp_path / "arms")
