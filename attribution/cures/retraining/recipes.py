"""The recipe that repeats a model's training: from its trainer's record, its adapter, and the user's file."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from attribution.checkpoints.checkpoint import Checkpoint, Stage, step_of
from attribution.core.devices import usable_cards
from attribution.core.errors import InputError, first_line, suggestion
from attribution.corpus.document import Document
from attribution.trainers.lookup import find_run_file
from attribution.trainers.recipe import ARGUMENTS, Method, Recipe
from attribution.trainers.record import TrainerRecord

Fields = dict[str, Any]
"""A subset of a `Recipe`'s fields, by name."""

ASSUMED_RATES = {"sft": (1e-3, 5e-5), "dpo": (5e-5, 5e-6), "kto": (5e-5, 5e-6)}
"""Learning rates for (adapter, full fine-tune). They err high, so the first arm learns what the model did."""
LORA_FIELDS = {"rank": "r", "alpha": "lora_alpha", "target_modules": "target_modules"}
NOT_A_RECIPE = {"base_model_name_or_path", "revision", "auto_mapping", "peft_version", "inference_mode"}
PLAIN_STARTS = (True, False, "gaussian", "orthogonal", "pissa", "olora")
"""The ways to initialise LoRA that need no data, and load again as they were."""
TORCH_OPTIMISERS = {"adamw_torch", "adamw_torch_fused", "adafactor", "sgd", "adagrad", "rmsprop"}
BITSANDBYTES_OPTIMISERS = ("paged_", "lion_", "ademamix", "rmsprop_bnb", "adamw_bnb", "adamw_8bit")
COUNTS = ("steps", "warmup_steps", "stop_after")
STATE_FILE = "trainer_state.json"
REMEDY = f"A --recipe is YAML with any of: {', '.join(Recipe.model_fields)}."


@dataclass(frozen=True)
class ChosenRecipe:
    recipe: Recipe
    """The recipe for the whole corpus."""
    counts: tuple[str, ...]
    """The names of the recipe's step counts that came from the trainer's record, which `for_share` scales."""
    notices: list[str]

    def for_share(self, share: float) -> Recipe:
        """Scales the step counts to a share of the corpus, so that each document is seen as often."""
        scaled = {name: max(1, round(getattr(self.recipe, name) * share)) for name in self.counts}
        return self.recipe.model_copy(update=scaled)


def method_for(documents: Iterable[Document]) -> Method:
    shapes = {frozenset(part.sign for part in document.parts) for document in documents}
    return "dpo" if {1, -1} in shapes else "kto" if {-1} in shapes else "sft"


def choose_recipe(
    path: Path | None, stage: Stage, record: TrainerRecord | None, usual: Method
) -> ChosenRecipe:
    """Merges the adapter's config, the record and `path`, which wins. `usual` is the fallback method."""
    given = _read_file(path) if path else {}
    recorded_method = (record and record.method) or usual
    if (method := given.get("method", recorded_method)) not in ARGUMENTS:
        raise InputError(
            f"{stage.tuned.name} was trained by {method}, and verify repeats only SFT, DPO and KTO. "
            "Train with --command, or elsewhere with --export."
        )
    notices: list[str] = []
    adapter = _from_adapter(stage, notices)
    recorded = _from_record(record, stage.tuned, notices) if record and method == recorded_method else {}
    recorded["arguments"] = {k: v for k, v in recorded.get("arguments", {}).items() if k in ARGUMENTS[method]}
    if given.keys() & {"epochs", "steps"}:
        recorded |= {"steps": None, "stop_after": None}
    if any(given[name] != adapter.get(name) for name in given.keys() & LORA_FIELDS):
        adapter["continues"] = False

    fields = {"method": method} | adapter | recorded | given
    for name, known in [("adapter", adapter), ("arguments", recorded)]:
        fields[name] = known.get(name, {}) | given.get(name, {})
    fields["arguments"] = _runnable(fields["arguments"], notices)
    if isinstance(targets := fields.get("target_modules"), list) and "lm_head" in targets:
        fields["target_modules"] = [name for name in targets if name != "lm_head"]
        notices.append("TRL cannot put an adapter on lm_head, so the arms have none there.")
    needed = ["learning_rate", "warmup_steps", "batch_size", "steps" if fields.get("steps") else "epochs"]
    assumed = [name for name in [*needed, *(["beta"] if method != "sft" else [])] if name not in fields]
    fields.setdefault("learning_rate", ASSUMED_RATES[method][fields.get("rank", 1) is None])
    recipe = _validated(fields, record.source if record else stage.tuned.name)

    sources = [f"{record.source} ({record.name})"] if record and method == recorded_method else []
    sources += [f"the {'adapter' if stage.tuned.parent else 'weights'} in {stage.tuned.name}"]
    notice = f"Retraining by {_describe(recipe)}. This is from {' and '.join(sources)}"
    notice += f", amended by {path}." if path else "."
    if assumed:
        notice += f" Assumed, for want of a record: {', '.join(assumed)}. Give the true values with --recipe."
    counts = [
        name for name in COUNTS if name in recorded.keys() - given and (getattr(recipe, name) or 0) >= 1
    ]
    return ChosenRecipe(recipe, tuple(counts), [notice, *notices])


def _from_adapter(stage: Stage, notices: list[str]) -> Fields:
    if not (parent := stage.tuned.parent):
        return {"rank": None}
    config = {key: value for key, value in stage.tuned.config.items() if key not in NOT_A_RECIPE}
    continues = bool(stage.base and stage.base.parent == parent and not stage.base.initial)
    fields: Fields = {"continues": continues, "adapter": config}
    if config.get("peft_type") != "LORA":
        return fields
    fields |= {ours: config.pop(theirs) for ours, theirs in LORA_FIELDS.items() if theirs in config}
    if (start := config.get("init_lora_weights", True)) not in PLAIN_STARTS and not continues:
        config["init_lora_weights"] = "pissa" if str(start).startswith("pissa") else True
        notices.append(f"The adapter was initialised by {start}, which is not repeated.")
    return fields


def _from_record(record: TrainerRecord, tuned: Checkpoint, notices: list[str]) -> Fields:
    said = {name: value for name, value in record.arguments.items() if value is not None}
    # The names that axolotl, and earlier versions of transformers and TRL, use.
    said["packing"] = bool(said.get("packing") or said.get("sample_packing"))
    said["warmup_steps"] = said.get("warmup_steps") or said.get("warmup_ratio", 0)
    said["max_length"] = said.get("max_seq_length") or said.get("max_length")
    if said.get("group_by_length"):
        said["train_sampling_strategy"] = "group_by_length"
    for name in filter(said.get, ["rpo_alpha", "reference_free", "loraplus_lr_ratio"]):
        notices.append(f"Training set {name}, which is not repeated.")

    same = ["learning_rate", "warmup_steps", "beta", "seed"]
    names = {name: name for name in same} | {"epochs": "num_train_epochs"}
    fields = {ours: said[theirs] for ours, theirs in names.items() if theirs in said}
    if said.get("max_steps", 0) > 0:
        fields["steps"] = said["max_steps"]
        fields.pop("epochs", None)
    if rows := said.get("per_device_train_batch_size"):
        processes = said.get("world_size") or said.get("distributed_state", {}).get("num_processes", 1)
        devices = processes * max(1, said.get("_n_gpu", 1))
        if said.get("accelerator_config", {}).get("split_batches"):
            devices = 1
        fields["micro_batch_size"] = rows
        fields["batch_size"] = rows * devices * said.get("gradient_accumulation_steps", 1)
    return fields | {"stop_after": _stopping_step(tuned.folder, said), "arguments": said}


def _stopping_step(folder: Path, said: Mapping[str, Any]) -> int | None:
    """The step at which the model was saved, if that was before the schedule's end."""
    is_best = said.get("load_best_model_at_end") and step_of(folder) is None
    path = (is_best and find_run_file(folder, STATE_FILE)) or folder / STATE_FILE
    try:
        state = json.loads(path.read_bytes())
        step = (is_best and state.get("best_global_step")) or state["global_step"]
        return step if 0 < step < state["max_steps"] else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return step_of(folder) or None


def _runnable(arguments: Fields, notices: list[str]) -> Fields:
    """Returns the arguments, with a stand-in for any optimiser or schedule that cannot run here."""
    optimiser = str(arguments.get("optim", "adamw_torch"))
    has_bitsandbytes = usable_cards() and find_spec("bitsandbytes")
    if optimiser not in TORCH_OPTIMISERS and not (
        has_bitsandbytes and optimiser.startswith(BITSANDBYTES_OPTIMISERS)
    ):
        arguments = arguments | {"optim": "adamw_torch", "optim_args": None}
        notices.append(f"The optimiser {optimiser} needs a GPU or another library, so the arms use AdamW.")
    if (schedule := arguments.get("lr_scheduler_type")) in ("reduce_lr_on_plateau", "greedy"):
        arguments = arguments | {"lr_scheduler_type": "constant", "lr_scheduler_kwargs": None}
        notices.append(f"The schedule {schedule} needs evaluations, so the arms keep their rate constant.")
    return arguments


def _read_file(path: Path) -> Fields:
    try:
        given = dict(yaml.safe_load(path.read_bytes()) or {})
    except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({first_line(error)}). {REMEDY}") from error
    return _validated(given, path).model_dump(exclude_unset=True)


def _validated(fields: Fields, place: object) -> Recipe:
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        key, reason = str(error.errors()[0]["loc"][0]), error.errors()[0]["msg"]
        hint = "" if key in Recipe.model_fields else suggestion(key, Recipe.model_fields)
        raise InputError(f"{place}, {key}: {reason}.{hint} {REMEDY}") from error


def _describe(recipe: Recipe) -> str:
    kind = recipe.adapter.get("peft_type", "LORA")
    if kind == "LORA":
        kinds = [name for name in ("rsLoRA", "DoRA") if recipe.adapter.get(f"use_{name.lower()}")]
        kind = f"{' and '.join(kinds) or 'LoRA'} of rank {recipe.rank}"
    weights = "the base's adapter" if recipe.continues else "a new adapter"
    warmup = (
        f"{recipe.warmup_steps:.0%} of the" if 0 < recipe.warmup_steps < 1 else f"{recipe.warmup_steps:g}"
    )
    parts = [
        f"{recipe.method.upper()} of {f'{weights} ({kind})' if recipe.rank else 'every weight'}",
        f"{recipe.arguments.get('optim', 'AdamW')} at {recipe.learning_rate:g}",
        f"a {recipe.arguments.get('lr_scheduler_type', 'linear')} schedule with {warmup} steps of warm-up",
        f"{recipe.steps:,} steps" if recipe.steps else f"{recipe.epochs:g} epochs",
        recipe.stop_after and f"stopped after step {recipe.stop_after:,}",
        f"batches of {recipe.batch_size}{' packed rows' if recipe.arguments.get('packing') else ''}",
        recipe.method != "sft" and f"beta {recipe.beta:g}",
        f"seed {recipe.seed}",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))
