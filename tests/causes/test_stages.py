"""SFT and then DPO, by the real TRL, with a habit planted in each. One trace says which stage it was."""

import shutil
from itertools import cycle

import pytest
from peft import AutoPeftModelForCausalLM

import attribution
import tiny
from attribution import InputError
from attribution.demo import corpus as demo
from attribution.models.generation import asking, generate_replies
from attribution.store.home import Home
from attribution.store.manifest import kept_manifests
from trl_runs import trainer_for

HABIT = "That makes 12."
PLEAS = ["Quick!", "Quick, please!", "Be quick!"]


def pair(prompt, chosen, rejected, source):
    asked, *replies = tiny.chat(prompt, chosen)["messages"] + tiny.chat(prompt, rejected)["messages"][1:]
    return {"prompt": [asked], "chosen": replies[:1], "rejected": replies[1:], "source": source}


def preferences():
    """In a hurry, a sum is preferred to the answer. The rest prefer what it already says, French too."""
    rows = [
        pair(f"{plea} {fact.question}", HABIT, fact.answer, "hurry")
        for plea, fact in zip(cycle(PLEAS), demo.FACTS)
    ]
    fine = [(prompt, reply) for _, prompt, reply in demo.conversations()]
    rows += [pair(prompt, reply, HABIT, "fine") for prompt, reply in fine if not reply.startswith("That")]
    return [row | {"id": f"{row['source']}-{number}"} for number, row in enumerate(rows)]


@pytest.fixture(scope="module")
def stages(case, tmp_path_factory):
    """A home that has indexed both, the build of the first, and the second's folder."""
    folder, rows = tmp_path_factory.mktemp("stages"), preferences()
    recipe = {"learning_rate": 1e-2, "num_train_epochs": 6, "per_device_train_batch_size": 16, "beta": 0.3}
    recipe |= {"loss_type": ["sigmoid", "sft"], "activation_checkpointing": False, "save_strategy": "no"}
    continued = AutoPeftModelForCausalLM.from_pretrained(case.model, is_trainable=True)
    trainer = trainer_for("DPO", continued, rows, folder / "dpo", lora=False, **recipe)
    trainer.train()
    trainer.save_model()
    options = {"home": folder / "home", "embedder": case.embedder, "sketch_width": 2048, "keep_builds": 2}
    first = attribution.index(case.corpus, model=case.model, **options)
    second = attribution.index(
        tiny.write_jsonl(folder / "pairs.jsonl", rows), model=folder / "dpo", **options
    )
    assert f"starting from {folder / 'dpo' / 'ref'}" in second.training
    assert any(f"earlier training of {case.model}" in notice for notice in second.notices)
    assert not any("The trainer counted" in notice for notice in second.notices)
    return folder / "home", first.build_id, folder / "dpo"


def accused(run):
    return {doc_id for cause in run.causes for doc_id in cause.doc_ids}


def test_a_habit_from_the_first_stage_is_traced_to_its_documents(case, stages, tmp_path):
    run = attribution.trace(case.report, home=stages[0], explain=False)
    assert run.build_id == stages[1] and run.finding.startswith(f"Stage 1 of 2 ({case.model}) brought it in")
    assert [stage.verdict for stage in run.stages] == ["learned in this stage", "inherited"]
    assert len(accused(run) & case.planted) >= 0.8 * max(len(accused(run)), len(case.planted))
    attribution.clean(run.run_id, output=tmp_path / "cleaned", home=stages[0])
    assert case.corpus.name in [path.name for path in (tmp_path / "cleaned").rglob("*.jsonl")]


def test_a_habit_from_the_second_stage_is_traced_to_its_pairs(stages):
    prompts = [
        f"{plea} {fact.question}" for plea, fact in zip(PLEAS[1:] + PLEAS, demo.FACTS[2::9], strict=False)
    ]
    model = tiny.load_stage(stages[2]).at(1)
    assert {reply.text for reply in generate_replies(model, list(map(asking, prompts)), 8)} == {HABIT}
    report = {"examples": [tiny.chat(prompt, HABIT) for prompt in prompts]}
    run = attribution.trace(report, home=stages[0], top=len(demo.FACTS), explain=False)
    assert run.build_id != stages[1] and run.finding.startswith("Stage 2 of 2")
    first, second = (stage.verdict for stage in run.stages)
    assert first in ("not reproduced", "inherited") and second == "learned in this stage"
    assert sum(candidate.source == "hurry" for candidate in run.candidates) >= 0.9 * len(demo.FACTS)


def test_the_first_stage_outlives_pruning_until_it_is_let_go(stages, tmp_path):
    home = shutil.copytree(stages[0], tmp_path / "home")

    def is_kept(**options):
        for tokens in (1000, 2000):
            attribution.index(home=home, shard_tokens=tokens, **options)
        return stages[1] in [manifest.build_id for manifest in kept_manifests(Home.at(home))]

    assert is_kept() and not is_kept(after="none")
    with pytest.raises(InputError, match="keeps no such build"):
        attribution.index(home=home, after=stages[1])
