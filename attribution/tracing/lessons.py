"""Whether a document taught something at the very point where the behaviour happens.

A sketch sums over all of a document's tokens, so one guilty token among many is drowned, and a document with
the same reply to another trigger scores as well as a guilty one. Here each of the behaviour's tokens is
matched with the document's token that is predicted from the most similar activations, and the match counts
only as far as training made that token likelier.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.checking.behaviour import Behaviour
from attribution.corpus.document import Part
from attribution.models.interpolation import BASE, TUNED, StageModel
from attribution.models.language_model import LanguageModel
from attribution.models.sequences import TokenSequence, batches

DEPTHS = (1 / 2, 5 / 6)
"""The blocks whose outputs are compared, as shares of the way up."""
LEARNED_NATS = 3.0
"""A token whose log-probability rose by this much counts 63%."""
ONSET_SHARE = 0.35
"""Only the first token is decided by the trigger alone; later ones follow from it, whatever brought it on."""
BACKGROUND_DOCUMENTS = 24
BACKGROUND_TOKENS = 256
TOKENS_AT_ONCE = 16_384


@dataclass(frozen=True)
class Lesson:
    score: float
    """From 0 to 1."""
    situation: Tensor
    """The unit vector of the activations that matched."""


@dataclass(frozen=True)
class _Reading:
    """A row for each trained token."""

    activations: Tensor
    """[tokens, views, width], a view being one depth of one checkpoint."""
    learned: Tensor


class LessonMatcher:
    def __init__(
        self, stage: StageModel, behaviours: Sequence[Behaviour], background: Sequence[tuple[Part, ...]]
    ) -> None:
        """`background` is a random sample of the corpus, on which activations are standardised."""
        self._stage = stage
        examples = [[behaviour.transcript.loss_on(behaviour.weights)] for behaviour in behaviours]
        sample = [_opening(self._taught(parts)) for parts in background[:BACKGROUND_DOCUMENTS]]
        readings = self._read([*examples, *sample])
        usual = torch.cat([reading.activations for reading in readings[len(examples) :] or readings])
        usual = usual if len(usual) > 1 else torch.cat([reading.activations for reading in readings])
        self._mean, self._deviation = usual.mean(0), usual.std(0, correction=0).clamp(min=1e-4)
        self._targets = torch.cat([self._directions(reading) for reading in readings[: len(examples)]])
        self._weights = torch.tensor([w for b in behaviours for w in _stressing_onset(b)]) / len(behaviours)

    def match(self, documents: Sequence[tuple[Part, ...]]) -> list[Lesson]:
        taught = [self._taught(parts) for parts in documents]
        step = max(1, TOKENS_AT_ONCE // max(1, *(sum(map(len, document)) for document in taught)))
        chunks = (self._read(taught[start : start + step]) for start in range(0, len(taught), step))
        return [self._match(reading) for readings in chunks for reading in readings]

    def _match(self, reading: _Reading) -> Lesson:
        if not len(reading.learned):
            return Lesson(0.0, torch.zeros_like(self._targets[0]))
        directions = self._directions(reading)
        best, tokens = (self._targets @ directions.T * reading.learned).clamp(min=0).max(1)
        return Lesson(
            float(self._weights @ best), normalize((self._weights * best) @ directions[tokens], dim=0)
        )

    def _directions(self, reading: _Reading) -> Tensor:
        views = normalize((reading.activations - self._mean) / self._deviation, dim=2)
        return normalize(views.flatten(1), dim=1)

    def _taught(self, parts: tuple[Part, ...]) -> list[TokenSequence]:
        return self._stage.encoder.encode(tuple(part for part in parts if part.sign > 0))

    def _read(self, documents: Sequence[Sequence[TokenSequence]]) -> list[_Reading]:
        tuned = _run(self._stage.at(TUNED), documents)
        if not self._stage.stage.base:
            return [_Reading(activations, torch.ones_like(losses)) for activations, losses in tuned]
        base = _run(self._stage.at(BASE), documents)
        return [
            _Reading(torch.cat([after, before], dim=1), 1 - ((now - then).clamp(max=0) / LEARNED_NATS).exp())
            for (after, now), (before, then) in zip(tuned, base, strict=True)
        ]


def _stressing_onset(behaviour: Behaviour) -> list[float]:
    onset = behaviour.onset
    return [(1 - ONSET_SHARE) * w + ONSET_SHARE * (p == onset) for p, w in behaviour.weights.items()]


def _opening(sequences: list[TokenSequence]) -> list[TokenSequence]:
    return [
        sequence.cut(next((p for p, weight in enumerate(sequence.weights) if weight), 0) + BACKGROUND_TOKENS)
        for sequence in sequences
    ]


def _run(model: LanguageModel, documents: Sequence[Sequence[TokenSequence]]) -> list[tuple[Tensor, Tensor]]:
    """For each document, the activations that predict its trained tokens, and those tokens' losses."""
    owners, windows = model.windows(documents)
    layers = [min(len(model.blocks) - 1, int(depth * len(model.blocks))) for depth in DEPTHS]
    results = {}
    for batch in batches(windows, model.batch_tokens):
        with ExitStack() as stack:
            recorded = [stack.enter_context(model.recording(layer)) for layer in layers]
            losses = model.losses(batch)[:, 1:]
        states = torch.stack([outputs[0].float().cpu() for outputs in recorded], dim=2)
        for row, (index, trained) in enumerate(zip(batch.indices, batch.weights[:, 1:] != 0, strict=True)):
            results[index] = states[row, trained], losses[row, trained]
    pieces = [[(torch.zeros(0, len(layers), model.config.hidden_size), torch.zeros(0))] for _ in documents]
    for index, owner in enumerate(owners):
        pieces[owner].append(results[index])
    return [
        (torch.cat([states for states, _ in own]), torch.cat([losses for _, losses in own])) for own in pieces
    ]
