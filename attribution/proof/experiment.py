"""A run's arms, and how each comes to be a trained model."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

from attribution.causes.removal import read_documents
from attribution.corpus.document import Document
from attribution.errors import InputError
from attribution.fingerprints import fingerprint
from attribution.indexing.building import index
from attribution.indexing.options import Source
from attribution.instruments import Instruments
from attribution.models.checkpoints import find_checkpoint
from attribution.models.interpolation import TUNED
from attribution.models.language_model import LanguageModel
from attribution.models.loading import choose_dtype, load_merged
from attribution.models.sequences import batches
from attribution.proof.arms import Arm, plan_arms
from attribution.proof.trainers import CommandTrainer, OwnTrainer, choose_recipe, write_data
from attribution.runner import Runner
from attribution.store.files import new_folder, new_id
from attribution.tracing.stored_run import StoredRun
from attribution.tracing.tracer import trace

logger = logging.getLogger(__name__)

ARMS_FOLDER = "arms"
BACKWARD_COST = 2.5
"""A training step, in forward passes."""


class Experiment:
    def __init__(
        self, run: StoredRun, causes: Sequence[int], seeds: int, subsample: int | None, runner: Runner
    ) -> None:
        if seeds < 1 or (subsample is not None and subsample < 1):
            raise InputError("--seeds and --subsample are counts. Give numbers above zero.")
        if not (accused := run.accused(causes)):
            raise InputError(f"Run {run.run_id} accuses no document, so there is nothing to remove.")
        self.run, self.settings, self.runner = run, run.settings, runner
        self.instruments = Instruments.of(self.settings)
        if not (base := self.instruments.stage.base):
            raise InputError(
                "No base is known to retrain from. Run `attribution index --base MODEL`, and trace again."
            )
        self.base = base
        self.arms, held_out = plan_arms(read_documents(self.settings), accused, seeds, subsample)
        self.held_out = [
            document for document in read_documents(self.settings) if document.content_hash in held_out
        ]

    def name(self, arm: Arm, trainer: str = "") -> str:
        """Arms of one name are interchangeable, whichever run asked for them."""
        contents = [d.content_hash for d in read_documents(self.settings) if d.content_hash in arm.kept]
        return fingerprint(
            self.base.fingerprint, self.instruments.fingerprints.encoder, contents, arm.seed, trainer
        )

    def train(self, recipe: Source | None, command: str | None) -> dict[Arm, Path]:
        pairs = any(part.sign < 0 for document in read_documents(self.settings) for part in document.parts)
        chosen = choose_recipe(Path(recipe) if recipe else None, self.instruments.stage.tuned, pairs)
        trainer = CommandTrainer(command) if command else OwnTrainer(chosen)
        home = self.run.home
        folders = {arm: home.path / ARMS_FOLDER / self.name(arm, trainer.description) for arm in self.arms}
        if pending := [arm for arm, folder in folders.items() if not folder.exists()]:
            logger.warning("%s", self._cost(pending, None if command else chosen.epochs))
        for arm in pending:
            if not folders[arm].exists():
                with new_folder(folders[arm]) as scratch:
                    self.runner.step(trainer.train, self.settings, arm, scratch, self.runner.progress)
                    find_checkpoint(str(scratch / "model"), self.base)
        return {arm: folder / "model" for arm, folder in folders.items()}

    def find_trained(self, folder: Path) -> dict[Arm, Path]:
        for arm in self.arms:
            stamp = folder / arm.label / "fingerprint"
            if not stamp.exists() or stamp.read_text().strip() != self.name(arm):
                raise InputError(
                    f"{stamp.parent} was not exported for this run and corpus. "
                    "Give the same --cause, --seeds and --subsample as to --export."
                )
        return {arm: folder.absolute() / arm.label / "model" for arm in self.arms}

    def load(self, folder: Path) -> LanguageModel:
        checkpoint, settings = find_checkpoint(str(folder), self.base), self.settings.model
        network = load_merged(checkpoint, settings, choose_dtype(checkpoint, settings.precision))
        return LanguageModel(network, self.instruments.encoder)

    def trace_again(self, arm: Arm, model: Path) -> str:
        """In a home of its own, since both the model and the corpus differ."""
        folder = self.run.folder / f"again-{new_id()}"
        data = write_data(self.settings, arm, folder)
        settings = self.settings
        options = (
            settings.model.model_dump()
            | settings.loss.model_dump()
            | {"model": model, "base": self.base.name}
        )
        options |= settings.reading.model_dump(exclude={"split", "revision", "subset"})
        options |= {"embedder": settings.embedder, "nla": settings.nla}
        options["chat_template"] = self.instruments.encoder.renderer.template
        index(data, home=folder / "home", runner=self.runner, **options)
        return trace(self.run.report, home=folder / "home", runner=self.runner).page

    def _cost(self, pending: list[Arm], epochs: int | None) -> str:
        def size(document: Document) -> int:
            return sum(map(len, self.instruments.encoder.encode(document.parts)))

        tokens = sum(
            size(d) * sum(d.content_hash in arm.kept for arm in pending)
            for d in read_documents(self.settings)
        )
        cost = f"{len(pending)} of {len(self.arms)} arms need training, on {tokens:,} tokens an epoch in all"
        model = self.instruments.model.at(TUNED)
        sample = model.windows([model.encoder.encode(document.parts) for document in self.held_out])[1]
        if epochs is None or not (batch := next(batches(sample, model.batch_tokens), None)):
            return f"{cost}."
        started = time.monotonic()
        model.losses(batch)
        seconds = (time.monotonic() - started) / batch.ids.numel() * tokens * epochs * BACKWARD_COST
        return f"{cost}: about {max(1, round(seconds / 60)):,} min here. Finished arms are kept if you stop."
