"""A run's arms, and how each comes to be a trained model."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from attribution.checkpoints.checkpoint import Checkpoint, find_checkpoint, find_stage, saved_steps
from attribution.core.errors import InputError
from attribution.core.files import new_folder
from attribution.core.fingerprints import fingerprint
from attribution.core.runner import Runner
from attribution.corpus.document import Document
from attribution.corpus.report import Example
from attribution.cures.remedies.choice import choose_remedy
from attribution.cures.remedies.remedy import NOTHING_CHANGED, RemedyName, Replacements
from attribution.cures.retraining.arms import Arm, plan_arms
from attribution.cures.retraining.recipes import ChosenRecipe, choose_recipe, method_for
from attribution.cures.retraining.side_effects import LEAST_CHECKED
from attribution.cures.retraining.spillover import has_spilled_over
from attribution.cures.retraining.trainers import CommandTrainer, RecipeTrainer
from attribution.cures.samples import Samples, distinct
from attribution.cures.selection import Selection
from attribution.cures.writing.changes import refuse_changes
from attribution.cures.writing.corpus_copies import copy_changed, corpus_settings, latest_build
from attribution.indexing.live_corpus import current_documents
from attribution.indexing.options import Source
from attribution.indexing.recorded import record_of
from attribution.models.interpolation import TUNED
from attribution.models.language_model import LanguageModel
from attribution.models.loading import load_for_inference
from attribution.models.models import Models
from attribution.store.build import Build
from attribution.store.stored_run import StoredRun
from attribution.tokenization.sequences import batches
from attribution.trainers.recipe import Recipe

logger = logging.getLogger(__name__)

ARMS_FOLDER = "arms"
WITHHELD_SHARE, MOST_WITHHELD = 0.25, 8
BACKWARD_COST = 2.5
"""A training step, in forward passes."""


class Experiment:
    def __init__(
        self,
        run: StoredRun,
        models: Models,
        selection: Selection,
        seeds: int,
        subsample: int | None,
        runner: Runner,
        remedy: RemedyName | None = None,
        replace: Mapping[str, str] | None = None,
    ) -> None:
        if seeds < 1 or (subsample is not None and subsample < 1):
            raise InputError("--seeds and --subsample are counts. Give numbers above zero.")
        if not (accused := selection.contents(run)):
            why = "is left with nothing to remove" if run.rejected else "accuses no document"
            raise InputError(f"Run {run.run_id} {why}. Name what to remove with --top or --ids.")
        self.run, self.settings, self.runner = run, corpus_settings(run), runner
        self.models = models
        if not (base := self.models.stage.base):
            raise InputError(
                "No base is known to retrain from. Run `attribution index --base MODEL`, and trace again."
            )
        self.base = base
        if not (build := Build.named(run.home, run.row["build_id"])):
            raise InputError(f"The build of run {run.run_id} has been pruned. Trace the report again.")
        self._traced = build.manifest.fingerprints
        self._refuse_other_model(models.fingerprints.weights)
        refuse_changes(run, latest_build(run, self.settings), self.settings, accused)
        self._trained = {
            key for (key,) in build.select("SELECT content_hash FROM documents WHERE trained_on")
        }
        self.samples = Samples.draw(
            self.documents, lambda it: it.content_hash in accused, run.report.examples
        )
        self.remedy = choose_remedy(remedy, replace, lambda: self.samples)
        self._try_remedy(accused)
        self.withheld = self._withhold() if self.remedy.name == "drop" else []
        """Accused documents that no arm trains on, to show what the others rightly teach."""
        withheld = {document.content_hash for document in self.withheld}
        available = (document for document in self.documents() if document.content_hash not in withheld)
        self.arms, held_out = plan_arms(available, accused, seeds, subsample, self.remedy)
        self.held_out = list(distinct(it for it in self.documents() if it.content_hash in held_out))
        self._contents = [document.content_hash for document in self.documents()]

    def spills_over_to(self, examples: Sequence[Example]) -> bool:
        """Whether these prompts are of another kind than the accused documents'."""
        accused, ordinary = (
            [document.parts[0].body for document in sample]
            for sample in (self.samples.accused, self.samples.ordinary)
        )
        return has_spilled_over([example.body for example in examples], accused, ordinary)

    def _try_remedy(self, accused: set[str]) -> None:
        """Refuses one that `clean` could not write, before any arm is paid for."""
        if self.remedy.name == "drop":
            return

        def change(document: Document) -> Replacements | None:
            return self.remedy.apply(document) if document.content_hash in accused else {}

        with TemporaryDirectory(dir=self.run.home.scratch) as folder:
            if not any(file.changed for file in copy_changed(self.settings, change, Path(folder)).copies):
                raise InputError(NOTHING_CHANGED)

    def _withhold(self) -> list[Document]:
        count = min(MOST_WITHHELD, int(WITHHELD_SHARE * len(self.samples.accused)))
        is_needed = count >= LEAST_CHECKED and self.spills_over_to(self.run.report.examples)
        return self.samples.accused[:count] if is_needed else []

    def check_original(self) -> None:
        """Refuses if the traced weights have been replaced, as they can be while the arms are trained."""
        self._refuse_other_model(find_stage(self.run.settings.model).fingerprint)

    def _refuse_other_model(self, weights: str) -> None:
        model = self.run.settings.model.model
        for subject, then, now in [
            (f"The weights of {model} or its base", self._traced.weights, weights),
            (f"The tokenizer files of {model}", self._traced.encoder, self.models.fingerprints.encoder),
        ]:
            if then != now:
                raise InputError(
                    f"{subject} have changed since run {self.run.run_id} (from {then} to {now}). "
                    "Restore them, or run `attribution index` and trace again."
                )

    def name(self, arm: Arm, trainer: str = "") -> str:
        """Arms of one name are interchangeable, whichever run asked for them."""
        contents = [key for key in self._contents if key in arm.kept]
        trainer += f"{arm.remedy.description} {sorted(arm.changed)}" if arm.changed else ""
        return fingerprint(
            self.base.fingerprint, self.models.fingerprints.encoder, contents, arm.seed, trainer
        )

    def choose_recipe(self, file: Source | None) -> ChosenRecipe:
        path, usual = Path(file).expanduser() if file else None, method_for(self.documents())
        return choose_recipe(path, self.models.stage, record_of(self.settings), usual)

    def train(self, how: ChosenRecipe | str) -> dict[Arm, Checkpoint]:
        """By a recipe, or by the user's command. Arms that are already trained are reused."""
        trainers = {arm: self._trainer(arm, how) for arm in self.arms}
        recipe = how.recipe if isinstance(how, ChosenRecipe) else None
        # An adapter that continues the base takes the base's place, and is not laid on top of it.
        beneath = self.base.parent if recipe and recipe.continues else self.base
        folders = {
            arm: self.run.home.path / ARMS_FOLDER / self.name(arm, trainer.identity)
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
            self.models.unload()  # Which also frees what the arm before left.
            with new_folder(folders[arm]) as scratch:
                self.runner.step(trainers[arm].train, self.settings, arm, scratch, self.runner.progress)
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
        return load_for_inference(checkpoint, self.settings.model, self.models.encoder)

    def documents(self) -> Iterator[Document]:
        """Those of the corpus that the model was trained on."""
        return (d for d in current_documents(self.settings) if d.content_hash in self._trained)

    def _trainer(self, arm: Arm, how: ChosenRecipe | str) -> RecipeTrainer | CommandTrainer:
        if isinstance(how, str):
            return CommandTrainer(how)
        share = sum(key in arm.kept for key in self._contents) / len(self._contents)
        return RecipeTrainer(how.for_share(share), self.models)

    def _cost(self, pending: list[Arm], recipe: Recipe | None) -> str:
        def size(document: Document) -> int:
            return sum(map(len, self.models.encoder.encode(document.parts)))

        uses = ((d, sum(d.content_hash in arm.kept for arm in pending)) for d in self.documents())
        tokens = sum(count * size(document) for document, count in uses if count)
        cost = f"{len(pending)} of {len(self.arms)} arms need training, on {tokens:,} tokens an epoch in all"
        if not recipe or not (epochs := recipe.passes_over(len(self._contents))):
            return f"{cost}."
        model = self.models.model.at(TUNED)
        sample = model.windows([model.encoder.encode(document.parts) for document in self.held_out])[1]
        if not (batch := next(batches(sample, model.batch_tokens), None)):
            return f"{cost}."
        started = time.monotonic()
        model.losses(batch)
        seconds = (time.monotonic() - started) / batch.ids.numel() * tokens * epochs * BACKWARD_COST
        return f"{cost}: about {max(1, round(seconds / 60)):,} min here. Finished arms are kept if you stop."


def _last_saved(arm: Path, base: Checkpoint | None) -> Checkpoint:
    """A Trainer may leave only its checkpoint-N folders."""
    model = arm / "model"
    saved = saved_steps(model)
    return find_checkpoint(str(saved[-1] if saved and not any(model.glob("*.safetensors")) else model), base)
