"""A run's arms, and how each comes to be a trained model."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

from attribution.causes.experiments.arms import Arm, plan_arms
from attribution.causes.experiments.trainers import CommandTrainer, OwnTrainer, choose_recipe
from attribution.core.errors import InputError
from attribution.core.fingerprints import fingerprint
from attribution.core.runner import Runner
from attribution.corpus.document import Document
from attribution.indexing.live_corpus import current_documents
from attribution.indexing.options import Source
from attribution.models.checkpoints import find_checkpoint, saved_steps
from attribution.models.interpolation import TUNED
from attribution.models.language_model import LanguageModel
from attribution.models.loading import load_language_model
from attribution.models.models import Models
from attribution.models.sequences import batches
from attribution.store.build import Build
from attribution.store.files import new_folder
from attribution.store.stored_run import StoredRun

logger = logging.getLogger(__name__)

ARMS_FOLDER = "arms"
BACKWARD_COST = 2.5
"""A training step, in forward passes."""


class Experiment:
    def __init__(
        self,
        run: StoredRun,
        models: Models,
        causes: Sequence[int],
        seeds: int,
        subsample: int | None,
        runner: Runner,
    ) -> None:
        if seeds < 1 or (subsample is not None and subsample < 1):
            raise InputError("--seeds and --subsample are counts. Give numbers above zero.")
        if not (accused := run.accused(causes)):
            raise InputError(f"Run {run.run_id} accuses no document, so there is nothing to remove.")
        self.run, self.settings, self.runner = run, run.settings, runner
        self.models = models
        if not (base := self.models.stage.base):
            raise InputError(
                "No base is known to retrain from. Run `attribution index --base MODEL`, and trace again."
            )
        self.base = base
        if not (build := Build.named(run.home, run.row["build_id"])):
            raise InputError(f"The build of run {run.run_id} has been pruned. Trace the report again.")
        trained = {key for (key,) in build.select("SELECT content_hash FROM documents WHERE trained_on")}
        documents = (
            document for document in current_documents(self.settings) if document.content_hash in trained
        )
        self.arms, held_out = plan_arms(documents, accused, seeds, subsample)
        self.held_out: list[Document] = []
        self._contents: list[str] = []
        for document in current_documents(self.settings):
            self._contents.append(document.content_hash)
            if document.content_hash in held_out:
                self.held_out.append(document)

    def name(self, arm: Arm, trainer: str = "") -> str:
        """Arms of one name are interchangeable, whichever run asked for them."""
        contents = [key for key in self._contents if key in arm.kept]
        return fingerprint(
            self.base.fingerprint, self.models.fingerprints.encoder, contents, arm.seed, trainer
        )

    def train(self, recipe: Source | None, command: str | None) -> dict[Arm, Path]:
        pairs = any(part.sign < 0 for document in current_documents(self.settings) for part in document.parts)
        chosen = choose_recipe(Path(recipe) if recipe else None, self.models.stage.tuned, pairs)
        trainer = CommandTrainer(command) if command else OwnTrainer(chosen, self.models)
        folders = {
            arm: self.run.home.path / ARMS_FOLDER / self.name(arm, trainer.identity) for arm in self.arms
        }
        pending = [arm for arm, folder in folders.items() if not folder.exists()]
        for arm in (arm for arm in self.arms if arm not in pending):
            logger.warning(
                "The arm %s is reused from %s. Delete that to train it again.", arm.label, folders[arm]
            )
        if pending:
            logger.warning("%s", self._cost(pending, None if command else chosen.epochs))
            self.models.unload()
        for arm in pending:
            with new_folder(folders[arm]) as scratch:
                self.runner.step(trainer.train, self.settings, arm, scratch, self.runner.progress)
            find_checkpoint(
                str(_last_saved(folders[arm])), self.base
            )  # Fails before the next arm is paid for.
        return {arm: _last_saved(folder) for arm, folder in folders.items()}

    def find_trained(self, folder: Path) -> dict[Arm, Path]:
        for arm in self.arms:
            stamp = folder / arm.label / "fingerprint"
            if not stamp.exists() or stamp.read_text().strip() != self.name(arm):
                raise InputError(
                    f"{stamp.parent} was not exported for this run and corpus. "
                    "Give the same --cause, --seeds and --subsample as to --export."
                )
        return {arm: _last_saved(folder.absolute() / arm.label) for arm in self.arms}

    def load(self, folder: Path) -> LanguageModel:
        checkpoint = find_checkpoint(str(folder), self.base)
        return load_language_model(checkpoint, self.settings.model, self.models.encoder)

    def _cost(self, pending: list[Arm], epochs: int | None) -> str:
        def size(document: Document) -> int:
            return sum(map(len, self.models.encoder.encode(document.parts)))

        uses = (
            (d, sum(d.content_hash in arm.kept for arm in pending)) for d in current_documents(self.settings)
        )
        tokens = sum(count * size(document) for document, count in uses if count)
        cost = f"{len(pending)} of {len(self.arms)} arms need training, on {tokens:,} tokens an epoch in all"
        if epochs is None:
            return f"{cost}."
        model = self.models.model.at(TUNED)
        sample = model.windows([model.encoder.encode(document.parts) for document in self.held_out])[1]
        if not (batch := next(batches(sample, model.batch_tokens), None)):
            return f"{cost}."
        started = time.monotonic()
        model.losses(batch)
        seconds = (time.monotonic() - started) / batch.ids.numel() * tokens * epochs * BACKWARD_COST
        return f"{cost}: about {max(1, round(seconds / 60)):,} min here. Finished arms are kept if you stop."


def _last_saved(arm: Path) -> Path:
    """A Trainer may leave only its checkpoint-N folders."""
    model = arm / "model"
    saved = saved_steps(model)
    return saved[-1] if saved and not any(model.glob("*.safetensors")) else model
