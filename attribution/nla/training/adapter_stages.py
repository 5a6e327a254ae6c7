"""Training an NLA whose verbalizer is an adapter on the target, as a chat model's free descriptions need."""

import json
import logging
import random
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

import torch
from safetensors.torch import load_file
from torch import Tensor

from attribution.core.errors import InputError
from attribution.core.files import replacing
from attribution.models.chat import ChatModel
from attribution.nla.own.adapter_nla import AdapterNla
from attribution.nla.own.autoencoder import WEIGHTS_FILE
from attribution.nla.own.card import Card
from attribution.nla.own.thinning import can_thin, choose_blocks, keep_blocks
from attribution.nla.training import chat_describer, steps
from attribution.nla.training.optimiser import Optimiser
from attribution.nla.training.stages import DESCRIBING, JOINT, RECONSTRUCTOR, SAMPLING, WORDS, Stages
from attribution.nla.training.topics import Topics

logger = logging.getLogger(__name__)

VERBALIZER = "Training the verbalizer"
FEW_STEPS = 30
SHARES = {
    "built-in": {WORDS: 0.03, SAMPLING: 0.35, DESCRIBING: 0.1, VERBALIZER: 0.2, RECONSTRUCTOR: 0.17},
    "chat": {WORDS: 0.03, SAMPLING: 0.12, DESCRIBING: 0.3, VERBALIZER: 0.4, RECONSTRUCTOR: 0.05},
}
"""Of the warm start's time, by the kind of describer. The read-outs take about the rest."""
TEXTS_AT_ONCE = {"built-in": 1024, "chat": 32}
MAX_TEXTS = 200_000
THINNING_ROWS, VERBALIZER_ROWS, RECONSTRUCTOR_ROWS = 4, 8, 128
RECONSTRUCTOR_EPOCHS = 8
JOINT_ACTIVATIONS, JOINT_GROUP = 4, 6


class AdapterStages(Stages):
    nla: AdapterNla
    texts: list[tuple[int, list[str]]]
    """Each described row of the activations, with its text in pieces."""

    @property
    def kind(self) -> str:
        return "chat" if self.settings.describer else "built-in"

    @property
    def shares(self) -> dict[str, float]:
        return SHARES[self.kind]

    def new_nla(self, card: Card) -> AdapterNla:
        return AdapterNla(card, self.target)

    def initialise(self, topics: Topics) -> None:
        self.nla.reconstructor.head.bias.data.copy_(self.readouts.mean)

    def describe(self, describer: ChatModel | None) -> None:
        """Built-in texts say only what the read-outs recover: more would teach the verbalizer to invent."""
        random.seed(self.settings.seed)
        path = self.workspace.folder / "texts.json"
        self.texts = json.loads(path.read_bytes()) if path.exists() else []
        order = random.Random(0).sample(range(len(self.activations)), min(len(self.activations), MAX_TEXTS))

        def save() -> None:
            with replacing(path) as scratch:
                scratch.write_text(json.dumps(self.texts))

        for _ in self.workspace.timed(
            DESCRIBING, self.seconds(DESCRIBING), save, lambda: len(self.texts) / len(order)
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
        if self.nla.card.blocks or not can_thin(self.target):
            return
        verbalizer, (activations, texts) = self.nla.verbalizer, self._draw(THINNING_ROWS)
        rows = [verbalizer.encode(pieces) for pieces in texts]
        with self.workspace.progress("Choosing the verbalizer's blocks", None), self.target.mixed_precision():
            kept = choose_blocks(
                self.target, count, lambda: -float(verbalizer.log_probabilities(activations, rows).mean())
            )
        keep_blocks(self.target, kept)
        self.nla.card = self.nla.card.model_copy(update={"blocks": kept})
        self.save()

    def train_verbalizer(self) -> None:
        rate = 2e-3 if self.nla.card.blocks else 1.2e-3  # A thinned one has far more to learn.
        optimiser = Optimiser(self.nla.verbalizer.trainable().values(), learning_rate=rate, warmup_steps=10)
        for share in self.workspace.timed(VERBALIZER, self.seconds(VERBALIZER), self.save):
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
            self.seconds(RECONSTRUCTOR),
            self.save,
            lambda: self.workspace.points[RECONSTRUCTOR] / most,
        ):
            activations, texts = self._draw(RECONSTRUCTOR_ROWS)
            self.workspace.plot(
                RECONSTRUCTOR, fve=steps.reconstruct(self.nla, activations, ["".join(t) for t in texts])
            )
            optimiser.step(share)

    def train_jointly(self) -> None:
        kept = self.keep_warm_start()
        reference = {name: value.clone() for name, value in load_file(kept / WEIGHTS_FILE).items()}
        halves = self.nla.verbalizer.trainable().values(), self.nla.reconstructor.parameters()
        optimisers = [
            Optimiser(half, rate, warmup_steps=3) for half, rate in zip(halves, (1e-4, 2e-5), strict=True)
        ]
        for share in self.workspace.timed(JOINT, self.settings.joint_seconds, self.save):
            rows = torch.randint(len(self.activations), [JOINT_ACTIVATIONS])
            with self.target.mixed_precision():
                measures = steps.reinforce(
                    self.nla, reference, self.activations[rows], JOINT_GROUP, int(rows[0])
                )
            self.workspace.plot(JOINT, **measures)
            for optimiser in optimisers:
                optimiser.step(share)

    def _draw(self, count: int) -> tuple[Tensor, list[list[str]]]:
        drawn = random.choices(self.texts, k=count)
        return self.activations[[row for row, _ in drawn]], [pieces for _, pieces in drawn]

    def _prefixes(self, rows: Sequence[int]) -> list[str]:
        starts = [0, *accumulate(len(sample.ids) for sample in self.samples)]
        owners = [bisect_right(starts, row) - 1 for row in rows]
        return [self.samples[o].said_by(row - starts[o]) for row, o in zip(rows, owners, strict=True)]
