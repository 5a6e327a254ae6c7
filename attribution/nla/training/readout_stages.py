"""Training an NLA of format 4: its reconstructor, then that and the topic chooser together."""

import json
import random
from collections.abc import Iterator
from functools import cached_property
from itertools import chain

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.functional import normalize

from attribution.nla.own.card import Card
from attribution.nla.own.clause_reconstructor import TOPIC_GAIN
from attribution.nla.own.readout_nla import ReadoutNla
from attribution.nla.own.soft_tokens import TEMPERATURE
from attribution.nla.own.topic_chooser import Choice, Proposal
from attribution.nla.training.optimiser import Optimiser
from attribution.nla.training.stages import DESCRIBING, JOINT, RECONSTRUCTOR, SAMPLING, WORDS, Stages
from attribution.nla.training.topics import Topics
from attribution.nla.wording import NO_TOPIC, Clauses

SHARES = {WORDS: 0.08, SAMPLING: 0.5, DESCRIBING: 0.14, RECONSTRUCTOR: 0.1}
PRIOR_WEIGHT = 0.5
"""Of a word's log count, so that of two that fit alike the commoner is said."""
TEMPLATE_SHARE = 0.15
"""Of the chat template's tokens, which are much the same in every document, the share that is trained on."""
ROWS_AT_ONCE, ROWS_PER_STEP = 1024, 128
RECONSTRUCTOR_EPOCHS, JOINT_EPOCHS = 3, 4
KL_WEIGHT = 0.02
UNQUOTED_SHARE, GAPPED_SHARE = 0.5, 0.2
"""Of the reconstructor's texts, those that lose their tokens, and those that lose some words."""


class ReadoutStages(Stages):
    nla: ReadoutNla
    proposals: Proposal
    """A row for each described activation, as in `frames` and `targets`."""
    frames: list[Clauses]
    """The explanations but for their topics."""
    targets: Tensor

    @property
    def shares(self) -> dict[str, float]:
        return SHARES

    def new_nla(self, card: Card) -> ReadoutNla:
        return ReadoutNla(card, self.target)

    def initialise(self, topics: Topics) -> None:
        self.nla.reconstructor.head.bias.data.copy_(self.readouts.mean)
        self.nla.chooser.log_prior.copy_(PRIOR_WEIGHT * topics.counts.log1p())

    def describe(self) -> None:
        """Runs the read-outs once, since they stay as they are from here on."""
        generator = torch.Generator().manual_seed(0)
        order = torch.randperm(len(self.activations), generator=generator)
        is_content = torch.tensor([it for sample in self.samples for it in sample.is_content])
        order = order[is_content[order] | (torch.rand(len(order), generator=generator) < TEMPLATE_SHARE)]
        chunks = order.split(ROWS_AT_ONCE)
        for number, path in self.workspace.in_chunks(
            DESCRIBING, self.seconds(DESCRIBING), "texts", len(chunks)
        ):
            descriptions = self.readouts.describe(self.activations[chunks[number]])
            proposal = self.nla.chooser.propose(self.activations[chunks[number]], descriptions)
            texts = json.dumps([description.about([f" {NO_TOPIC}"]) for description in descriptions])
            save_file(proposal._asdict(), path, {"texts": texts})
        saved = [safe_open(path, "pt", str(self.target.device)) for path in self.workspace.chunks("texts")]
        self.proposals = Proposal._make(
            torch.cat([it.get_tensor(name) for it in saved]) for name in Proposal._fields
        )
        self.frames = list(map(Clauses.of, chain(*(json.loads(it.metadata()["texts"]) for it in saved))))
        self.targets = self.activations[order[: len(self.frames)]].to(self.target.device)

    def train_reconstructor(self) -> None:
        optimiser = Optimiser(self.nla.reconstructor.parameters(), learning_rate=1.5e-3, warmup_steps=30)
        for share in self._steps(RECONSTRUCTOR, self.seconds(RECONSTRUCTOR), RECONSTRUCTOR_EPOCHS):
            with torch.no_grad():
                rows, choice = self._sample(TEMPERATURE)
            self.workspace.plot(RECONSTRUCTOR, fve=self._reconstruct(rows, choice)[0])
            optimiser.step(share)

    def train_jointly(self) -> None:
        self.keep_warm_start()
        rates = {self.nla.chooser: 1e-3, self.nla.reconstructor: 7e-4}
        optimisers = [Optimiser(half.parameters(), rate, warmup_steps=30) for half, rate in rates.items()]
        for share in self._steps(JOINT, self.settings.joint_seconds, JOINT_EPOCHS):
            rows, choice = self._sample(1.0)
            fve, gradients = self._reconstruct(rows, choice)
            embeddings = self._word_embeddings[self.proposals.candidates[rows]]
            (
                expected_error(choice, TOPIC_GAIN * gradients, embeddings) + KL_WEIGHT * choice.divergence
            ).backward()
            self.workspace.plot(JOINT, fve=fve, kl=choice.divergence.item())
            for optimiser in optimisers:
                optimiser.step(share)

    def _steps(self, stage: str, seconds: float, epochs: int) -> Iterator[float]:
        most = max(100, epochs * len(self.frames) / ROWS_PER_STEP)
        return self.workspace.timed(stage, seconds, self.save, lambda: self.workspace.points[stage] / most)

    def _sample(self, temperature: float) -> tuple[Tensor, Choice]:
        rows = torch.randint(len(self.frames), [ROWS_PER_STEP])
        return rows, self.nla.chooser(self.proposals.take(rows), torch.full(rows.shape, temperature))

    def _reconstruct(self, rows: Tensor, choice: Choice) -> tuple[float, Tensor]:
        """Leaves the reconstructor's gradients. Returns the FVE, and the gradient at each text's topics."""
        draw = random.Random(int(rows.sum()))
        texts = [
            _weathered(self.frames[row]._replace(topics=[self.readouts.topics[word] for word in words]), draw)
            for row, words in zip(rows.tolist(), choice.words.tolist(), strict=True)
        ]
        clauses = self.nla.reconstructor.embed(texts).requires_grad_()
        actual = normalize(self.targets[rows].float(), dim=1)
        with self.target.mixed_precision():
            error = (self.nla.reconstructor(clauses) - actual).square().sum()
        unexplained = error / (actual - self.readouts.mean).square().sum().clamp(min=1e-6)
        unexplained.backward()
        assert clauses.grad is not None
        return 1 - unexplained.item(), clauses.grad[:, 0]

    @cached_property
    def _word_embeddings(self) -> Tensor:
        table = self.target.network.get_input_embeddings().weight
        return self.nla.reconstructor.embed_phrases(self.readouts.topics).to(table.dtype)


def expected_error(choice: Choice, gradients: Tensor, embeddings: Tensor) -> Tensor:
    """The reconstruction error that the chooser can expect, to first order in the embeddings of its words.

    `gradients` is [texts, width] and `embeddings` [texts, candidates, width]. This is the straight-through
    estimator: it prices every candidate at once, where REINFORCE learns only of the one that was drawn.
    """
    costs = (gradients[:, None].to(embeddings) @ embeddings.mT).float()
    return (choice.log_probabilities.exp() * costs).sum()


def _weathered(text: Clauses, draw: random.Random) -> Clauses:
    if draw.random() < UNQUOTED_SHARE:
        text = text._replace(token="", expected="", alternative="")
    if draw.random() < GAPPED_SHARE:
        manner = " ".join(word for word in text.manner.split(" ") if draw.random() > GAPPED_SHARE)
        text = text._replace(manner=manner, topics=text.topics[: draw.randrange(len(text.topics) + 1)])
    return text
