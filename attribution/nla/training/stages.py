"""The stages of an NLA's training. Each picks up where an interrupted run left it."""

import logging
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

import torch
from torch import Tensor

from attribution.core.errors import InputError
from attribution.core.files import new_folder
from attribution.models.chat import ChatModel
from attribution.models.language_model import LanguageModel
from attribution.nla.interface import document_number
from attribution.nla.own.autoencoder import Autoencoder
from attribution.nla.own.card import Card
from attribution.nla.own.lora import Lora
from attribution.nla.training import chat_describer, fine_tunes, steps
from attribution.nla.training.dataset import Chunk
from attribution.nla.training.lenses import fit_lenses
from attribution.nla.training.optimiser import Optimiser
from attribution.nla.training.samples import Sample, Source, vocabulary_words, with_other_words
from attribution.nla.training.settings import NlaSettings
from attribution.nla.training.workspace import Workspace

logger = logging.getLogger(__name__)

READING, LENSES, VERBALIZER = "Reading activations", "Fitting the soft tokens", "Training the verbalizer"
TEXTS, RECONSTRUCTOR, JOINT = "Writing explanations", "Training the reconstructor", "Training both jointly"
SHARES = {READING: 0.3, VERBALIZER: 0.62, TEXTS: 0.06, RECONSTRUCTOR: 0.02}
SHARES_WITH_DESCRIBER = SHARES | {READING: 0.5, VERBALIZER: 0.42}
"""Of the warm start's time."""
WARM_START = "warm-start"
DOCUMENTS_AT_ONCE, DOCUMENTS_FOR_DESCRIBER = 256, 32
MAX_BYTES = 2 * 10**9
"""Of recorded activations, and of the reconstructor's readings."""
LEARNING_RATE_BY_WIDTH = 0.8
PASSES, TOKENS_PER_ROW = 2, 128
"""A step has this many batches, each of a row for so many of the model's `batch_tokens`."""
QUOTING_STRENGTHS, OTHER_STRENGTHS = (0.5, 1.0), (0.0, 2.0)
"""Of the fine-tune that the verbalizer sits on in a step. Real ones train longer than ours."""
FEW_STEPS = 100
RECONSTRUCTOR_ROWS, RECONSTRUCTOR_EPOCHS = 64, 5
"""With more epochs it learns its few thousand texts by heart."""
JOINT_ACTIVATIONS, JOINT_GROUP = 6, 6


class Stages:
    def __init__(
        self,
        target: LanguageModel,
        documents: dict[str, Source],
        card: Card,
        settings: NlaSettings,
        workspace: Workspace,
    ) -> None:
        torch.manual_seed(settings.seed)
        self.target, self.documents, self.settings, self.workspace = target, documents, settings, workspace
        self.nla, self._draw = Autoencoder(card, target, target), random.Random(settings.seed)
        self._at_once = DOCUMENTS_FOR_DESCRIBER if settings.describer else DOCUMENTS_AT_ONCE

    def read_activations(self, describer: ChatModel | None) -> None:
        """Every third chunk comes from a new fine-tune. Once the corpus runs out, its words are varied."""

        def done() -> float:
            return sum(path.stat().st_size for path in self.workspace.chunks("states")) / MAX_BYTES

        sources = list(self.documents.values())
        for number, path in self.workspace.in_chunks(READING, self._seconds(READING), "states", done):
            draw = random.Random(f"{self.settings.seed} {number}")
            chosen = sources[number * self._at_once :][: self._at_once]
            lacking = draw.choices(sources, k=self._at_once - len(chosen))
            chosen += [it._replace(body=with_other_words(it.body, self._words, draw)) for it in lacking]
            samples = [Sample.of(self.target, *source) for source in chosen]
            chunk = Chunk.read(self.target, samples, self.nla.card.layer, number % 3 == 1, draw)
            if describer:
                prefixes = [description.transcript for description in chunk.descriptions]
                chunk = chunk.with_texts(chat_describer.describe_prefixes(describer, prefixes))
            chunk.save(path)
        if not self.chunks:
            raise InputError(
                f"--describer {self.settings.describer} wrote nothing. Give another chat model."
                if describer
                else "No document reaches a reply within its first tokens. Give shorter conversations."
            )

    def fit_soft_tokens(self) -> None:
        if self.workspace.is_finished(LENSES):
            logger.warning("Carrying on from %s.", self.workspace.folder)
            self.nla.restore(self.workspace.folder)
            return
        with self.workspace.progress(LENSES, None):
            cues = [description.cues for chunk in self.chunks for description in chunk.descriptions]
            cues += [it for chunk in self.chunks for it in chunk.other_cues]
            others = [chunk.other_activations for chunk in self.chunks]
            fit_lenses(self.nla, torch.cat([self.activations, *others]), cues)
        read = list(self.documents)[: len(self.workspace.chunks("states")) * self._at_once]
        self.nla.seen = torch.tensor(list(map(document_number, read)), dtype=torch.int64)
        self._save()
        self.workspace.finish(LENSES)

    def train_verbalizer(self) -> None:
        rate = min(3e-3, LEARNING_RATE_BY_WIDTH / self.nla.card.width)
        optimiser, batches = Optimiser(self.nla.verbalizer.parameters(), rate, 10), self._batches()
        for share in self.workspace.timed(VERBALIZER, self._seconds(VERBALIZER), self._save):
            loss = 0.0
            for _, (chunk, rows) in zip(range(PASSES), batches, strict=False):
                descriptions = [chunk.descriptions[row] for row in rows]
                with self._on_a_fine_tune(chunk, any(it.next_token is not None for it in descriptions)):
                    loss += steps.imitate(self.nla, chunk.activations[rows], descriptions) / PASSES
            optimiser.step(share)
            self.workspace.plot(VERBALIZER, loss=loss)
        if (taken := self.workspace.points[VERBALIZER]) < FEW_STEPS:
            logger.warning("The verbalizer had only %d steps, so its texts will be poor.", taken)

    def train_reconstructor(self) -> None:
        """On the verbalizer's own texts, since true descriptions would teach it to trust every detail."""
        if self.workspace.is_finished(RECONSTRUCTOR):
            return
        most = min(len(self.activations), MAX_BYTES // (2 * self.nla.card.width * self.nla.card.max_tokens))
        readings: list[Tensor] = []
        for _ in self.workspace.unsaved(TEXTS, self._seconds(TEXTS), lambda: len(readings) / most):
            unread = self.nla.explain(self.activations[len(readings) :][: self._at_once])
            readings.extend(self.nla.reconstructor.read(unread, self.nla.standardise))
        optimiser = Optimiser(self.nla.reconstructor.parameters(), 1e-2, warmup_steps=10)
        enough = max(FEW_STEPS, RECONSTRUCTOR_EPOCHS * len(readings) / RECONSTRUCTOR_ROWS)
        for share in self.workspace.timed(
            RECONSTRUCTOR,
            self._seconds(RECONSTRUCTOR),
            self._save,
            lambda: self.workspace.points[RECONSTRUCTOR] / enough,
        ):
            rows = self._draw.choices(range(len(readings)), k=RECONSTRUCTOR_ROWS)
            errors = steps.reconstruct(self.nla, self.activations[rows], [readings[row] for row in rows])
            optimiser.step(share)
            self.workspace.plot(RECONSTRUCTOR, fve=steps.variance_explained(self.nla, errors))

    def train_jointly(self) -> None:
        """The warm start is kept, for the KL term and for `evaluate --against`."""
        if not (kept := self.workspace.folder / WARM_START).exists():
            with new_folder(kept) as folder:
                self.nla.save(folder)
        warm_start = Autoencoder(self.nla.card, self.target, self.target)
        warm_start.restore(kept)
        reference = warm_start.verbalizer.state_dict()
        optimisers = [
            Optimiser(self.nla.verbalizer.parameters(), 0.04 / self.nla.card.width, warmup_steps=3),
            Optimiser(self.nla.reconstructor.parameters(), 1e-3, warmup_steps=3),
        ]
        for share in self.workspace.timed(JOINT, self.settings.joint_seconds, self._save):
            rows = torch.randint(len(self.activations), [JOINT_ACTIVATIONS])
            measures = steps.reinforce(self.nla, reference, self.activations[rows], JOINT_GROUP, int(rows[0]))
            for optimiser in optimisers:
                optimiser.step(share)
            self.workspace.plot(JOINT, **measures)

    @cached_property
    def chunks(self) -> list[Chunk]:
        return [chunk for chunk in map(Chunk.load, self.workspace.chunks("states")) if chunk.descriptions]

    @cached_property
    def activations(self) -> Tensor:
        return torch.cat([chunk.activations for chunk in self.chunks])

    def _batches(self) -> Iterator[tuple[Chunk, list[int]]]:
        """Without end. Each is rows of one chunk, with texts of one kind and about equal length."""
        size, batches = max(1, self.target.batch_tokens // TOKENS_PER_ROW), []
        for chunk in self.chunks:
            kinds = [
                (it.next_token is None, len(self.nla.verbalizer.encode(it.text))) for it in chunk.descriptions
            ]
            order = sorted(range(len(kinds)), key=kinds.__getitem__)
            batches += [(chunk, order[start : start + size]) for start in range(0, len(order), size)]
        while True:
            yield from self._draw.sample(batches, len(batches))

    def _on_a_fine_tune(self, chunk: Chunk, quotes_reply: bool) -> AbstractContextManager[None]:
        """The verbalizer learns to follow the model beneath it in a reply, and elsewhere to resist it."""
        tuned = [it for it in ([chunk] if quotes_reply else self.chunks) if it.fine_tune]
        if not tuned:
            return nullcontext()
        self._fine_tune.load_state_dict(self._draw.choice(tuned).fine_tune)
        least, most = QUOTING_STRENGTHS if quotes_reply else OTHER_STRENGTHS
        return self._fine_tune.applied(self._draw.uniform(least, most))

    @cached_property
    def _fine_tune(self) -> Lora:
        return Lora(self.target, fine_tunes.RANK).requires_grad_(False)

    @cached_property
    def _words(self) -> list[str]:
        return vocabulary_words(self.target.encoder)

    def _seconds(self, stage: str) -> float:
        shares = SHARES_WITH_DESCRIBER if self.settings.describer else SHARES
        return shares[stage] * self.settings.warm_start_seconds

    def _save(self) -> None:
        self.nla.save(self.workspace.folder)
