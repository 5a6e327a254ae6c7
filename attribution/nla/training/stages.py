"""The stages of an NLA's training. Each picks up where an interrupted run left it."""

import json
import logging
import random
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from attribution.core.errors import InputError
from attribution.corpus.document import Document
from attribution.models.chat import ChatModel
from attribution.models.embedder import Embedder
from attribution.models.language_model import LanguageModel
from attribution.nla.interface import document_number
from attribution.nla.own.autoencoder import WEIGHTS_FILE, OwnNla
from attribution.nla.own.card import Card, read_card
from attribution.nla.own.readouts import Readouts
from attribution.nla.own.thinning import choose_blocks, keep_blocks
from attribution.nla.training import chat_describer, steps
from attribution.nla.training.describer import find_truth
from attribution.nla.training.fitting import fit_readouts
from attribution.nla.training.optimiser import Optimiser
from attribution.nla.training.samples import Sample, read_states
from attribution.nla.training.settings import NlaSettings
from attribution.nla.training.topics import Topics
from attribution.nla.training.workspace import Workspace
from attribution.store.files import new_folder, replacing

logger = logging.getLogger(__name__)

MAX_STATE_BYTES = 2 * 10**9
DOCUMENTS_AT_ONCE = 256
WARM_START = "warm-start"
FEW_STEPS = 30

SAMPLING, READOUTS, DESCRIBING = "Reading activations", "Fitting read-outs", "Describing activations"
VERBALIZER, RECONSTRUCTOR, JOINT = (
    "Training the verbalizer",
    "Training the reconstructor",
    "Training both jointly",
)
SHARES = {
    "built-in": {SAMPLING: 0.38, DESCRIBING: 0.1, VERBALIZER: 0.2, RECONSTRUCTOR: 0.17},
    "chat": {SAMPLING: 0.15, DESCRIBING: 0.3, VERBALIZER: 0.4, RECONSTRUCTOR: 0.05},
}
"""Of the warm start's time, by the kind of describer. The read-outs take about the rest."""
TEXTS_AT_ONCE = {"built-in": 1024, "chat": 32}
MAX_TEXTS = 200_000
THINNING_ROWS, VERBALIZER_ROWS, RECONSTRUCTOR_ROWS = 4, 8, 128
RECONSTRUCTOR_EPOCHS = 8
JOINT_ACTIVATIONS, JOINT_GROUP = 4, 6


class Stages:
    nla: OwnNla

    def __init__(
        self,
        target: LanguageModel,
        documents: list[Document],
        card: Card,
        settings: NlaSettings,
        workspace: Workspace,
    ) -> None:
        self.target, self.documents, self.card = target, documents, card
        self.settings, self.workspace = settings, workspace
        self.kind = "chat" if settings.describer else "built-in"
        self.texts: list[tuple[int, list[str]]] = []
        """Each described row of the activations, with its text in pieces."""
        torch.manual_seed(settings.seed)
        random.seed(settings.seed)

    def read_activations(self) -> None:
        def done() -> float:
            stored = sum(path.stat().st_size for path in self._chunks())
            return max(
                len(self._chunks()) * DOCUMENTS_AT_ONCE / len(self.documents), stored / MAX_STATE_BYTES
            )

        for _ in self.workspace.timed(SAMPLING, self._seconds(SAMPLING), lambda: None, done):
            number = len(self._chunks())
            chunk = self.documents[number * DOCUMENTS_AT_ONCE :][:DOCUMENTS_AT_ONCE]
            activations, finals = read_states(self.target, self._sampled(chunk), self.card.layer)
            with replacing(self.workspace.folder / f"states-{number:05}.safetensors") as path:
                save_file({"activations": activations.clone(), "finals": finals.clone()}, path)

    def fit_readouts(self, trust_remote_code: bool) -> None:
        if self.workspace.is_finished(READOUTS):
            logger.warning("Carrying on from %s.", self.workspace.folder)
            self.nla = OwnNla(read_card(self.workspace.folder), self.target)
            self.nla.restore(self.workspace.folder)
            return
        with self.workspace.progress(READOUTS, None):
            embedder = Embedder(self.settings.embedder, trust_remote_code)
            topics = Topics.found_in(
                (d.text for d in self.documents), embedder, self.target.encoder.tokenizer
            )
            truth = find_truth(self.samples, embedder, topics)
            vocabularies = [*(sorted(set(words)) for words in zip(*truth.labels, strict=True)), topics.words]
            self.nla = OwnNla(self.card.model_copy(update={"vocabularies": vocabularies}), self.target)
            self.nla.seen = torch.tensor(
                [document_number(d.content_hash) for d in self.documents[: len(self.samples)]]
            )
            self.readouts.topic_keys.copy_(topics.keys)
            fit_readouts(self.readouts, self.activations, self._states("finals"), truth)
            self.nla.reconstructor.head.bias.data.copy_(self.readouts.mean)
        self._save()
        self.workspace.finish(READOUTS)

    def describe(self, describer: ChatModel | None) -> None:
        """Built-in texts say only what the read-outs recover: more would teach the verbalizer to invent."""
        path = self.workspace.folder / "texts.json"
        self.texts = json.loads(path.read_bytes()) if path.exists() else []
        order = random.Random(0).sample(range(len(self.activations)), min(len(self.activations), MAX_TEXTS))

        def save() -> None:
            with replacing(path) as scratch:
                scratch.write_text(json.dumps(self.texts))

        for _ in self.workspace.timed(
            DESCRIBING, self._seconds(DESCRIBING), save, lambda: len(self.texts) / len(order)
        ):
            rows = order[len(self.texts) :][: TEXTS_AT_ONCE[self.kind]]
            if describer:
                pieces = [
                    [text] for text in chat_describer.describe_prefixes(describer, self._prefixes(rows))
                ]
            else:
                pieces = [
                    description.pieces for description in self.readouts.describe(self.activations[rows])
                ]
            self.texts.extend(zip(rows, pieces, strict=True))
        self.texts = [(row, pieces) for row, pieces in self.texts if any(pieces)]
        if not self.texts:
            raise InputError(f"--describer {self.settings.describer} wrote nothing. Give another chat model.")

    @torch.no_grad()
    def thin(self, count: int) -> None:
        """Drops the blocks that the untrained verbalizer misses least."""
        if self.nla.card.blocks:
            return
        verbalizer, (activations, texts) = self.nla.verbalizer, self._draw(THINNING_ROWS)
        rows = [verbalizer.encode(pieces) for pieces in texts]
        with self.workspace.progress("Choosing the verbalizer's blocks", None), self.target.mixed_precision():
            kept = choose_blocks(
                self.target, count, lambda: -float(verbalizer.log_probabilities(activations, rows).mean())
            )
        keep_blocks(self.target, kept)
        self.nla.card = self.nla.card.model_copy(update={"blocks": kept})
        self._save()

    def train_verbalizer(self) -> None:
        rate = 2e-3 if self.nla.card.blocks else 1.2e-3  # A thinned one has far more to learn.
        optimiser = Optimiser(self.nla.verbalizer.trainable().values(), learning_rate=rate, warmup_steps=10)
        for share in self.workspace.timed(VERBALIZER, self._seconds(VERBALIZER), self._save):
            with self.target.mixed_precision():
                self.workspace.plot(
                    VERBALIZER, loss=steps.imitate(self.nla.verbalizer, *self._draw(VERBALIZER_ROWS))
                )
            optimiser.step(share)
        if (taken := self.workspace.points[VERBALIZER]) < FEW_STEPS:
            logger.warning("The verbalizer had only %d steps. Give more --minutes.", taken)

    def train_reconstructor(self) -> None:
        optimiser = Optimiser(self.nla.reconstructor.parameters(), learning_rate=1.5e-3, warmup_steps=30)
        most = max(100, RECONSTRUCTOR_EPOCHS * len(self.texts) / RECONSTRUCTOR_ROWS)
        for share in self.workspace.timed(
            RECONSTRUCTOR,
            self._seconds(RECONSTRUCTOR),
            self._save,
            lambda: self.workspace.points[RECONSTRUCTOR] / most,
        ):
            activations, texts = self._draw(RECONSTRUCTOR_ROWS)
            self.workspace.plot(
                RECONSTRUCTOR, fve=steps.reconstruct(self.nla, activations, ["".join(t) for t in texts])
            )
            optimiser.step(share)

    def train_jointly(self) -> None:
        """The warm start is kept, for the KL term and for `evaluate --against`."""
        kept = self.workspace.folder / WARM_START
        if not kept.exists():
            with new_folder(kept) as folder:
                self.nla.save(folder)
        reference = {name: value.clone() for name, value in load_file(kept / WEIGHTS_FILE).items()}
        halves = self.nla.verbalizer.trainable().values(), self.nla.reconstructor.parameters()
        optimisers = [
            Optimiser(half, rate, warmup_steps=3) for half, rate in zip(halves, (1e-4, 2e-5), strict=True)
        ]
        for share in self.workspace.timed(JOINT, self.settings.joint_seconds, self._save):
            rows = torch.randint(len(self.activations), [JOINT_ACTIVATIONS])
            with self.target.mixed_precision():
                measures = steps.reinforce(
                    self.nla, reference, self.activations[rows], JOINT_GROUP, int(rows[0])
                )
            self.workspace.plot(JOINT, **measures)
            for optimiser in optimisers:
                optimiser.step(share)

    @cached_property
    def samples(self) -> list[Sample]:
        return self._sampled(self.documents[: len(self._chunks()) * DOCUMENTS_AT_ONCE])

    @cached_property
    def activations(self) -> Tensor:
        return self._states("activations")

    @property
    def readouts(self) -> Readouts:
        assert isinstance(self.nla.verbalizer.readouts, Readouts)
        return self.nla.verbalizer.readouts

    def _draw(self, count: int) -> tuple[Tensor, list[list[str]]]:
        drawn = random.choices(self.texts, k=count)
        return self.activations[[row for row, _ in drawn]], [pieces for _, pieces in drawn]

    def _prefixes(self, rows: Sequence[int]) -> list[str]:
        starts = [0, *accumulate(len(sample.ids) for sample in self.samples)]
        owners = [bisect_right(starts, row) - 1 for row in rows]
        return [self.samples[o].said_by(row - starts[o]) for row, o in zip(rows, owners, strict=True)]

    def _sampled(self, documents: Sequence[Document]) -> list[Sample]:
        return [Sample.of(self.target, document.parts[0].body) for document in documents]

    def _chunks(self) -> list[Path]:
        return sorted(self.workspace.folder.glob("states-*"))

    def _states(self, name: str) -> Tensor:
        return torch.cat([load_file(path)[name] for path in self._chunks()])

    def _seconds(self, stage: str) -> float:
        return SHARES[self.kind][stage] * self.settings.warm_start_seconds

    def _save(self) -> None:
        self.nla.save(self.workspace.folder)
