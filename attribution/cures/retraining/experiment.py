"""Plans the arms that test a remedy, and trains or finds a model for each."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from attribution.checkpoints.checkpoint import Checkpoint, find_checkpoint, find_stage, saved_steps
from attribution.core.errors import InputError
from attribution.core.files import new_folder
from attribution.core.fingerprints import fingerprint
from attribution.corpus.document import Document, Parts
from attribution.cures.complaint import Complaint
from attribution.cures.remedies.remedy import NOTHING_CHANGED, Remedy
from attribution.cures.retraining.arms import Arm, plan_arms
from attribution.cures.retraining.recipes import ChosenRecipe, choose_recipe, method_for
from attribution.cures.retraining.side_effects import LEAST_CHECKED
from attribution.cures.retraining.trainers import CommandTrainer, RecipeTrainer
from attribution.cures.samples import distinct
from attribution.cures.writing.changes import refuse_changes
from attribution.cures.writing.corpus_copies import copy_changed, latest_build
from attribution.indexing.options import Source
from attribution.indexing.recorded import record_of
from attribution.models.interpolation import TUNED
from attribution.models.language_model import LanguageModel
from attribution.models.loading import load_for_inference
from attribution.store.build import Build
from attribution.tokenization.sequences import batches
from attribution.trainers.recipe import Recipe

logger = logging.getLogger(__name__)

ARMS_FOLDER = "arms"
WITHHELD_SHARE, MOST_WITHHELD = 0.25, 8
BACKWARD_COST = 2.5
"""The cost of a training step, in forward passes."""


@dataclass(frozen=True)
class Design:
    seeds: int = 1
    subsample: int | None = None
    """How many unaccused documents the arms keep."""
    has_control: bool = True
    """Whether to add a control arm that drops random documents, to show that the accused are the cause."""

    def __post_init__(self) -> None:
        if self.seeds < 1 or (self.subsample is not None and self.subsample < 1):
            raise InputError("--seeds and --subsample are counts. Give numbers above zero.")


def refuse_untestable(complaint: Complaint) -> None:
    """Refuses if retraining could not repeat what was traced."""
    run, settings = complaint.run, complaint.settings
    run.home.writable(run.home.path / ARMS_FOLDER, run.folder)
    if not complaint.models.stage.base:
        raise InputError(
            "No base is known to retrain from. Run `attribution index --base MODEL`, and trace again."
        )
    _refuse_other_model(complaint, _traced_build(complaint), complaint.models.fingerprints.weights)
    refuse_changes(run, latest_build(run, settings), settings, {*complaint.accused, *complaint.extended_by})


def recipe_for(complaint: Complaint, file: Source | None) -> ChosenRecipe:
    path, usual = Path(file).expanduser() if file else None, method_for(complaint.documents())
    return choose_recipe(path, complaint.models.stage, record_of(complaint.settings), usual)


class Experiment:
    def __init__(self, complaint: Complaint, remedy: Remedy, design: Design) -> None:
        """`complaint` must have passed `refuse_untestable`."""
        self.complaint, self.remedy, self.design = complaint, remedy, design
        self._models, self._build = complaint.models, _traced_build(complaint)
        assert self._models.stage.base
        self.base = self._models.stage.base
        self._trained = {
            key for (key,) in self._build.select("SELECT content_hash FROM documents WHERE trained_on")
        }
        self.withheld = self._withhold()
        """Accused documents that no arm trains on, to test that what the accused rightly teach survives."""
        withheld = {document.content_hash for document in self.withheld}
        self._contents, accused = list[str](), list[Document]()
        for document in self._documents():
            self._contents.append(document.content_hash)
            accused += [document] if complaint.is_accused(document) else []
        self.accused = [it for it in distinct(accused) if it.content_hash not in withheld]
        available = [key for key in self._contents if key not in withheld]
        self.arms, self._held_out = plan_arms(
            available, self.accused, remedy, design.seeds, design.subsample, design.has_control
        )
        self._try_writing(self.arms[1])

    @cached_property
    def held_out(self) -> list[Document]:
        return list(distinct(it for it in self._documents() if it.content_hash in self._held_out))

    @cached_property
    def tokens(self) -> int:
        """The number of tokens in the arm that trains on everything, estimated from the samples."""
        encode, samples = self._models.encoder.encode, self.complaint.samples
        sizes = [sum(map(len, encode(it.parts))) for it in samples.ordinary or samples.accused]
        return round(sum(sizes) / len(sizes) * sum(key in self.arms[0].kept for key in self._contents))

    def passes(self, how: ChosenRecipe | str) -> float:
        """How often training sees each document, or 1 if that is not known."""
        return (isinstance(how, ChosenRecipe) and how.recipe.passes_over(len(self._contents))) or 1

    def check_original(self) -> None:
        """Refuses if the traced weights have been replaced, as they can be while the arms are trained."""
        _refuse_other_model(
            self.complaint, self._build, find_stage(self.complaint.run.settings.model).fingerprint
        )

    def name(self, arm: Arm, trainer: str = "") -> str:
        """Fingerprints an arm's base, data, seed and trainer, so that any run can reuse its model."""
        changed = {
            it.content_hash: replace(it, parts=arm.change(it) or ()).content_hash for it in self.accused
        }
        contents = [changed.get(key, key) for key in self._contents if key in arm.kept]
        contents += [document.content_hash for document in arm.additions]
        return fingerprint(
            self.base.fingerprint, self._models.fingerprints.encoder, contents, arm.seed, trainer
        )

    def train(self, how: ChosenRecipe | str) -> dict[Arm, Checkpoint]:
        """Trains each arm by a recipe or the user's command, and returns its model. Reuses finished arms."""
        runner = self.complaint.runner
        trainers = {arm: self._trainer(arm, how) for arm in self.arms}
        recipe = how.recipe if isinstance(how, ChosenRecipe) else None
        # An adapter that continues the base takes the base's place, and is not laid on top of it.
        beneath = self.base.parent if recipe and recipe.continues else self.base
        folders = {
            arm: self.complaint.run.home.path / ARMS_FOLDER / self.name(arm, trainer.identity)
            for arm, trainer in trainers.items()
        }
        pending = [arm for arm, folder in folders.items() if not folder.exists()]
        for arm in (arm for arm in self.arms if arm not in pending):
            logger.warning(
                "The arm %s is reused from %s. Delete that to train it again.", arm.label, folders[arm]
            )
        if pending:
            logger.warning("%s", self._cost(pending, recipe))
        for arm in pending:
            self._models.unload()  # Which also frees what the arm before left.
            with new_folder(folders[arm]) as scratch:
                runner.step(trainers[arm].train, self.complaint.settings, arm, scratch, runner.progress)
            _last_saved(folders[arm], beneath)  # Fails before the next arm is paid for.
        return {arm: _last_saved(folder, beneath) for arm, folder in folders.items()}

    def find_trained(self, folder: Path) -> dict[Arm, Checkpoint]:
        for arm in self.arms:
            stamp = folder / arm.label / "fingerprint"
            if not stamp.exists() or stamp.read_text().strip() != self.name(arm):
                raise InputError(
                    f"{stamp.parent} was not exported for this run and corpus. "
                    "Choose the same documents, --remedy, --seeds and --subsample as for --export."
                )
        return {arm: _last_saved(folder.absolute() / arm.label, self.base) for arm in self.arms}

    def load(self, checkpoint: Checkpoint) -> LanguageModel:
        return load_for_inference(checkpoint, self.complaint.settings.model, self._models.encoder)

    def _documents(self) -> Iterator[Document]:
        """Yields the corpus's documents that the model was trained on."""
        return (it for it in self.complaint.documents() if it.content_hash in self._trained)

    def _withhold(self) -> list[Document]:
        accused = [it for it in self.complaint.samples.accused if it.content_hash in self._trained]
        count = min(MOST_WITHHELD, int(WITHHELD_SHARE * len(accused)))
        return accused[:count] if count >= LEAST_CHECKED and self.complaint.has_spilled_over else []

    def _try_writing(self, arm: Arm) -> None:
        """Refuses a remedy that `clean` could not write, before any arm is paid for."""
        complaint, remedy = self.complaint, self.remedy

        def change(document: Document) -> Parts | None:
            return remedy.apply(document) if complaint.is_accused(document) else document.parts

        if not (arm.changed or arm.additions or arm.removed):
            raise InputError(NOTHING_CHANGED)
        if remedy.name != "drop" or remedy.additions:  # Any record can be dropped.
            with TemporaryDirectory(dir=complaint.run.home.scratch) as folder:
                copy_changed(complaint.settings, change, Path(folder), remedy.additions)

    def _trainer(self, arm: Arm, how: ChosenRecipe | str) -> RecipeTrainer | CommandTrainer:
        if isinstance(how, str):
            return CommandTrainer(how)
        share = (sum(key in arm.kept for key in self._contents) + len(arm.additions)) / len(self._contents)
        return RecipeTrainer(how.for_share(share), self._models)

    def _cost(self, pending: list[Arm], recipe: Recipe | None) -> str:
        def size(document: Document) -> int:
            return sum(map(len, self._models.encoder.encode(document.parts)))

        uses = ((d, sum(d.content_hash in arm.kept for arm in pending)) for d in self._documents())
        tokens = sum(count * size(document) for document, count in uses if count)
        cost = f"{len(pending)} of {len(self.arms)} arms need training, on {tokens:,} tokens an epoch in all"
        if not recipe or not (epochs := recipe.passes_over(len(self._contents))):
            return f"{cost}."
        model = self._models.model.at(TUNED)
        sample = model.windows([model.encoder.encode(document.parts) for document in self.held_out])[1]
        if not (batch := next(batches(sample, model.batch_tokens), None)):
            return f"{cost}."
        started = time.monotonic()
        model.losses(batch)
        seconds = (time.monotonic() - started) / batch.ids.numel() * tokens * epochs * BACKWARD_COST
        return f"{cost}: about {max(1, round(seconds / 60)):,} min here. Finished arms are kept if you stop."


def _traced_build(complaint: Complaint) -> Build:
    run = complaint.run
    if not (build := Build.named(run.home, run.row["build_id"])):
        raise InputError(f"The build of run {run.run_id} has been pruned. Trace the report again.")
    return build


def _refuse_other_model(complaint: Complaint, build: Build, weights: str) -> None:
    model, traced = complaint.run.settings.model.model, build.manifest.fingerprints
    for subject, then, now in [
        (f"The weights of {model} or its base", traced.weights, weights),
        (f"The tokenizer files of {model}", traced.encoder, complaint.models.fingerprints.encoder),
    ]:
        if then != now:
            raise InputError(
                f"{subject} have changed since run {complaint.run.run_id} (from {then} to {now}). "
                "Restore them, or run `attribution index` and trace again."
            )


def _last_saved(arm: Path, base: Checkpoint | None) -> Checkpoint:
    """Returns an arm's final model, or its last `checkpoint-N` if the trainer saved only those."""
    model = arm / "model"
    saved = saved_steps(model)
    return find_checkpoint(str(saved[-1] if saved and not any(model.glob("*.safetensors")) else model), base)
