"""A model is trained with TRL as a user would, and then again from only what that left on disk."""

import json
from pathlib import Path

import pytest
import torch
import trl
from datasets import Dataset
from peft import IA3Config, LoraConfig, PeftModel
from safetensors.torch import load_file

import references
import tiny
from attribution import InputError
from attribution.checkpoints.checkpoint import find_stage
from attribution.core.settings import LossSettings, ModelSettings
from attribution.corpus.reading import read_corpus
from attribution.cures.retraining.recipes import choose_recipe, method_for
from attribution.demo import corpus as demo
from attribution.models.training import fine_tune
from attribution.tokenization.encoding import load_encoder
from attribution.trainers.lookup import find_record
from attribution.trainers.record import TrainerRecord

# Nothing follows a reply's end token, so "the reply" and "all after the prompt" are the same tokens.
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
FACTS = demo.FACTS[:11]
CHATS = [tiny.chat(fact.question, fact.french_answer) for fact in FACTS]
TURNS = [(chat["messages"][:1], chat["messages"][1:]) for chat in CHATS]
PAIRS = [{"prompt": p, "chosen": r, "rejected": TURNS[n - 1][1]} for n, (p, r) in enumerate(TURNS)]
JUDGED = [{"prompt": p, "completion": r, "label": n % 3 > 0} for n, (p, r) in enumerate(TURNS)]
ROWS = {"SFT": CHATS, "DPO": PAIRS, "KTO": JUDGED}
USUAL = {"learning_rate": 3e-3, "num_train_epochs": 2, "per_device_train_batch_size": 3, "seed": 7}
ELABORATE = {
    "r": 4,
    "target_modules": ["q_proj", "v_proj", "down_proj"],
    "use_rslora": True,
    "use_dora": True,
    "lora_dropout": 0.1,
    "rank_pattern": {"v_proj": 2},
    "alpha_pattern": {"down_proj": 3},
    "modules_to_save": ["norm"],
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("base"), template=TEMPLATE, initializer_range=0.1)


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.setenv("CI", "1")  # TRL then sends no telemetry.

    def run(method, model, adapter=None, **arguments):
        quiet = {"bf16": False, "use_cpu": True, "activation_checkpointing": False, "save_strategy": "no"}
        config = getattr(trl, f"{method}Config")(str(tmp_path / "run"), **quiet | USUAL | arguments)
        rows = Dataset.from_list(ROWS[method])
        trainer = getattr(trl, f"{method}Trainer")(
            model, args=config, train_dataset=rows, peft_config=adapter
        )
        trainer.train()
        trainer.save_model()
        return tmp_path / "run"

    return run


def assert_repeated(method, model, base, folder):
    stage = find_stage(ModelSettings(model=str(model), base=str(base)))
    documents = list(read_corpus([str(tiny.write_jsonl(folder / "corpus.jsonl", ROWS[method]))]))
    assert method_for(documents) == method.lower()
    chosen = choose_recipe(None, stage, find_record(model), method_for(documents))
    assert len(chosen.notices) == 1 and "Assumed" not in chosen.notices[0]
    encoder = load_encoder(stage, LossSettings(train_on="all" if method == "SFT" else "assistant"))
    fine_tune(stage.base, encoder, [d.parts for d in documents], chosen.for_share(1), folder / "arm")
    ours, theirs = (load_file(next(it.glob("*.safetensors"))) for it in (folder / "arm", model))
    # One step moves a weight by about the learning rate, which is thirty times this.
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("method", "adapter", "arguments"),
    [
        (
            "SFT",
            LoraConfig(**ELABORATE),
            {
                "lr_scheduler_type": "cosine",
                "warmup_steps": 0.3,
                "gradient_accumulation_steps": 2,
                "weight_decay": 0.1,
                "adam_beta2": 0.9,
                "max_grad_norm": 0.3,
                "neftune_noise_alpha": 5,
            },
        ),
        ("SFT", None, {"max_steps": 5, "warmup_steps": 2, "packing": True, "max_length": 64}),
        ("SFT", IA3Config(), {"optim": "adafactor", "loss_type": "dft", "data_seed": 3}),
        ("DPO", LoraConfig(), {"beta": 0.4, "loss_type": ["robust", "sft"], "label_smoothing": 0.2}),
        ("DPO", None, {}),
        ("KTO", LoraConfig(), {"undesirable_weight": 2.0}),
    ],
)
def test_the_recorded_recipe_gives_the_same_weights(train, base, method, adapter, arguments, tmp_path):
    assert_repeated(method, train(method, str(base), adapter, **arguments), base, tmp_path)


def test_a_checkpoint_is_retrained_to_its_own_step_of_the_whole_schedule(train, base, tmp_path):
    run = train("SFT", str(base), LoraConfig(), save_strategy="steps", save_steps=5)
    assert_repeated("SFT", run / "checkpoint-5", base, tmp_path)


def test_an_adapter_that_dpo_continued_is_continued(train, base, tmp_path):
    references.save_adapter(references.load(base), tmp_path / "sft")
    run = train("DPO", PeftModel.from_pretrained(references.load(base), tmp_path / "sft", is_trainable=True))
    assert_repeated("DPO", run, run / "ref", tmp_path)


@pytest.fixture
def choose(base, tmp_path):
    references.save_adapter(references.load(base), tmp_path / "adapter", use_rslora=True)

    def run(file=None, method="sft", model=tmp_path / "adapter", **arguments):
        record = TrainerRecord("a trainer", Path("record"), method=method, arguments=arguments)
        (tmp_path / "recipe.yaml").write_text(json.dumps(file))
        stage = find_stage(ModelSettings(model=str(model), base=str(base)))
        return choose_recipe(file and tmp_path / "recipe.yaml", stage, record if arguments else None, method)

    return run


def test_the_batch_covers_every_device_and_nothing_that_reaches_outside_is_taken(choose):
    sizes = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 3}
    outward = {"push_to_hub": True, "report_to": ["wandb"], "output_dir": "/", "deepspeed": "zero.json"}
    recipe = choose(distributed_state={"num_processes": 4}, warmup_ratio=0.1, **sizes, **outward).recipe
    assert (recipe.batch_size, recipe.splits(100)[0], recipe.warmup_steps) == (24, 2, 0.1)
    assert not recipe.arguments.keys() & outward
    with pytest.raises(InputError, match=r"recipe.yaml, arguments.*push_to_hub"):
        choose({"arguments": {"push_to_hub": True}})


def test_recorded_steps_shrink_with_the_corpus_and_the_files_do_not(choose):
    recipe = choose(max_steps=1000, warmup_steps=50).for_share(0.1)
    assert (recipe.steps, recipe.warmup_steps) == (100, 5)
    given = {"epochs": 3, "warmup_steps": 50, "rank": 2}
    recipe = choose(given, max_steps=1000, warmup_steps=9, learning_rate=2e-4).for_share(0.1)
    assert (recipe.steps, recipe.epochs, recipe.warmup_steps, recipe.learning_rate) == (None, 3, 50, 2e-4)
    assert recipe.peft_arguments().items() >= {"r": 2, "use_rslora": True}.items()


def test_with_no_record_the_rate_suits_the_method_and_is_said_to_be_assumed(choose, base):
    adapter, preferences, whole = choose(), choose(method="dpo"), choose(model=base)
    assert (adapter.recipe.learning_rate, adapter.recipe.rank, whole.recipe.rank) == (1e-3, 4, None)
    assert max(preferences.recipe.learning_rate, whole.recipe.learning_rate) < 1e-4
    assert "record: learning_rate, warmup_steps, batch_size, epochs, beta." in preferences.notices[0]


def test_what_cannot_be_repeated_is_replaced_with_a_notice_or_refused(choose, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    chosen = choose(optim="paged_adamw_8bit")
    assert chosen.recipe.arguments["optim"] == "adamw_torch" and "paged_adamw_8bit" in chosen.notices[1]
    with pytest.raises(InputError, match=r"trained by orpo.*--command"):
        choose(method="orpo", learning_rate=1e-5)
