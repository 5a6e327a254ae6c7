"""Whether a document taught something at the very point where the behaviour happens.

A sketch sums over all of a document's tokens, so one guilty token among many is drowned, and a document with
the same reply to another trigger scores as well as a guilty one. Here each of the behaviour's tokens is
matched with the document's token that is predicted from the most similar activations, and the match counts
only as far as training made that token likelier.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.behaviour.tokens import Behaviour
from attribution.corpus.document import Parts
from attribution.models.interpolation import BASE, TUNED, StageModel
from attribution.models.readings import read_trained_tokens
from attribution.models.sequences import TokenSequence

LEARNED_NATS = 3.0
"""A token whose log-probability rose by this much counts 63%."""
UNKNOWN_GAIN = 100.0
"""With no base known, every token counts in full."""
ONSET_SHARE = 0.35
"""Only the first token is decided by the trigger alone; later ones follow from it, whatever brought it on."""
BACKGROUND_DOCUMENTS = 24
BACKGROUND_TOKENS = 256
TOKENS_AT_ONCE = 16_384


@dataclass(frozen=True)
class TokenMatch:
    score: float
    """From 0 to 1."""
    situation: Tensor
    """The unit vector of the activations that matched."""


@dataclass(frozen=True)
class _Reading:
    """A row for each trained token."""

    activations: Tensor
    """[tokens, views, width], a view being one depth of one checkpoint."""
    gains: Tensor
    """The log-probability that training added to each, if any."""


class TokenMatcher:
    def __init__(
        self, stage_model: StageModel, behaviours: Sequence[Behaviour], background: Sequence[Parts]
    ) -> None:
        """`background` is a random sample of the corpus, on which activations are standardised."""
        self._stage_model = stage_model
        examples = [[behaviour.transcript.loss_on(behaviour.weights)] for behaviour in behaviours]
        sample = [_opening(self._taught(parts)) for parts in background[:BACKGROUND_DOCUMENTS]]
        readings = self._read([*examples, *sample])
        usual = torch.cat([reading.activations for reading in readings[len(examples) :] or readings])
        usual = usual if len(usual) > 1 else torch.cat([reading.activations for reading in readings])
        self._mean, self._deviation = usual.mean(0), usual.std(0, correction=0).clamp(min=1e-4)
        self._targets = torch.cat([self._directions(reading) for reading in readings[: len(examples)]])
        self._gains = torch.cat([reading.gains for reading in readings[: len(examples)]]).clamp(min=1)
        self._weights = torch.tensor([w for b in behaviours for w in _stressing_onset(b)]) / len(behaviours)

    def match(self, documents: Sequence[Parts]) -> list[TokenMatch]:
        taught = [self._taught(parts) for parts in documents]
        step = max(1, TOKENS_AT_ONCE // max(1, *(sum(map(len, document)) for document in taught)))
        chunks = (self._read(taught[start : start + step]) for start in range(0, len(taught), step))
        return [self._match(reading) for readings in chunks for reading in readings]

    def _match(self, reading: _Reading) -> TokenMatch:
        if not len(reading.gains):
            return TokenMatch(0.0, torch.zeros_like(self._targets[0]))
        directions = self._directions(reading)
        learned = 1 - (-reading.gains / LEARNED_NATS).exp()
        # Where the same words are right, the base half expected them, so they gained less.
        as_much = (reading.gains / self._gains[:, None]).clamp(max=1).sqrt()
        best, tokens = (self._targets @ directions.T * learned * as_much).clamp(min=0).max(1)
        return TokenMatch(
            float(self._weights @ best), normalize((self._weights * best) @ directions[tokens], dim=0)
        )

    def _directions(self, reading: _Reading) -> Tensor:
        views = normalize((reading.activations - self._mean) / self._deviation, dim=2)
        return normalize(views.flatten(1), dim=1)

    def _taught(self, parts: Parts) -> list[TokenSequence]:
        return self._stage_model.encoder.encode(tuple(part for part in parts if part.sign > 0))

    def _read(self, documents: Sequence[Sequence[TokenSequence]]) -> list[_Reading]:
        with self._stage_model.roughly_at(TUNED) as model:
            tuned = read_trained_tokens(model, documents)
        if not self._stage_model.stage.base:
            return [
                _Reading(activations, torch.full_like(losses, UNKNOWN_GAIN)) for activations, losses in tuned
            ]
        with self._stage_model.roughly_at(BASE) as model:
            base = read_trained_tokens(model, documents)
        return [
            _Reading(torch.cat([after, before], dim=1), (then - now).clamp(min=0))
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
