"""A document's activations, gradients and log-probability gains. Every signal is computed from these."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import torch
from torch import Tensor

from attribution.core.devices import CPU, free_bytes
from attribution.core.pass_cache import PassCache
from attribution.corpus.document import Parts
from attribution.gradients.kept import kept_gradients
from attribution.gradients.whitening import Whitening
from attribution.models.activations import Activations, read_activations
from attribution.models.interpolation import BASE, MIDPOINT, TUNED, StageModel
from attribution.tokenization.sequences import Sequences, consecutive_groups

UNKNOWN_GAIN = 100.0
"""The gain, in nats, given to every token when no base is known, so that each counts in full."""
TOKENS_AT_ONCE = 16_384
TOKENS_SCORED_AT_ONCE = 4096
BATCHES_AT_ONCE = 4
DOCUMENTS_AT_ONCE = 64
WIDTHS_PER_TOKEN = 24
"""Peak memory for one token's features while they are made and scored, in fp32 hidden-size vectors."""
GPU_SHARE = 0.25
"""The share of a GPU's free memory that features may take. The model's batches need the rest."""


@dataclass(frozen=True)
class DocumentFeatures:
    """One document's features. Its "reply" is every token that it trains towards, its "prompt" the rest.

    `prompt`, `tuned`, `base` and `gradients` may lie on a GPU, and are then scored there.
    """

    prompt: Tensor
    """[prompt tokens, depths, width]: the tuned model's activations."""
    prompt_positions: Tensor
    tokens: Tensor
    """[reply tokens]: their ids. `tuned`, `base`, `gains` and `gradients` have a row for each."""
    tuned: Tensor
    """[reply tokens, depths - 1, width]: the activations that predict each token, bar the lowest depth."""
    base: Tensor | None
    gains: Tensor
    """[reply tokens]: the log-probability that training added to each token, clamped at 0."""
    gradients: Tensor
    prompt_sketch: Tensor
    passage: Tensor | None = None
    """The embedding of the document's passage nearest to the examples. The reader's caller sets it."""

    def with_prompt_rows(self, rows: Tensor | slice) -> "DocumentFeatures":
        """Keeps only these rows of the prompt. They are copied, so that the others' memory is freed."""
        return replace(self, prompt=self.prompt[rows].clone(), prompt_positions=self.prompt_positions[rows])


class FeatureReader:
    def __init__(self, stage_model: StageModel, whitening: Whitening, cache: PassCache) -> None:
        self._stage_model, self._whitening, self._cache = stage_model, whitening, cache
        self._seconds, self._tokens = 0.0, 0

    def forecast(self, documents: Sequence[Parts]) -> float:
        """The seconds that reading these would take, at the pace of the documents read so far."""
        tokens = sum(len(it) for parts in documents for it in self._stage_model.encoder.encode(parts))
        return tokens * self._seconds / max(1, self._tokens)

    def read_documents(
        self, documents: Sequence[Parts], reply_tokens: int | None = None
    ) -> Iterator[list[DocumentFeatures]]:
        """Yields a few documents at a time, since features are large. `reply_tokens` cuts long ones short."""
        encoder = self._stage_model.encoder
        replies: list[Sequences] = list(map(encoder.encode_replies, documents))
        trained = [
            _opening(encoder.encode(p), r, reply_tokens) for p, r in zip(documents, replies, strict=True)
        ]
        replies = [_opening(sequences, sequences, reply_tokens) for sequences in replies]
        lengths = [sum(map(len, sequences)) for sequences in trained]
        limit = min(TOKENS_AT_ONCE, BATCHES_AT_ONCE * self._stage_model.at(MIDPOINT).batch_tokens)
        for chunk in consecutive_groups(lengths, limit, DOCUMENTS_AT_ONCE):
            yield self._read_chunk(trained[chunk], replies[chunk])

    def _read_chunk(
        self, trained: Sequence[Sequences], replies: Sequence[Sequences]
    ) -> list[DocumentFeatures]:
        started = time.monotonic()
        features = self.read(trained)
        if list(map(_prompts, replies)) != list(map(_prompts, trained)):
            # Prompt features need the loss on the replies alone: a loss on the prompt would swamp it.
            features = list(map(_with_prompt_of, features, self.read(replies, with_base=False)))
        self._seconds += time.monotonic() - started
        self._tokens += sum(map(len, chain(*trained)))
        return features

    def read(self, documents: Sequence[Sequences], with_base: bool = True) -> list[DocumentFeatures]:
        wanted = [[s for s in sequences if max(s.weights, default=0) > 0] for sequences in documents]
        device = self._device_for(documents)
        gradients = kept_gradients(self._stage_model, self._whitening, documents, self._cache, device)
        base = self._activations(BASE, wanted, device) if with_base and self._stage_model.stage.base else None
        tuned = self._activations(TUNED, wanted, device)
        features = []
        for number, (after, gradient) in enumerate(zip(tuned, gradients, strict=True)):
            reply, before = after.weights != 0, base[number] if base else None
            gains = before.losses - after.losses if before else torch.full_like(after.losses, UNKNOWN_GAIN)
            has_prompt = any(0 in sequence.weights[1:-1] for sequence in documents[number])
            prompt = ~reply if has_prompt else reply  # Plain text is its own prompt.
            features.append(
                DocumentFeatures(
                    prompt=after.states[prompt],
                    prompt_positions=after.positions[prompt],
                    tokens=after.targets[reply],
                    tuned=after.states[reply, 1:],
                    base=before.states[reply, 1:] if before else None,
                    gains=gains[reply].clamp(min=0),
                    gradients=gradient.tokens.to(device),
                    prompt_sketch=gradient.prompt if has_prompt else gradient.reply,
                )
            )
        return features

    def _device_for(self, documents: Sequence[Sequences]) -> torch.device:
        """The model's device if it has room for these documents' features, else the CPU."""
        model = self._stage_model.at(TUNED)
        size = sum(map(len, chain(*documents))) * WIDTHS_PER_TOKEN * model.config.hidden_size * 4
        return model.device if model.device != CPU and size <= GPU_SHARE * free_bytes(model.device) else CPU

    def _activations(
        self, point: float, documents: Sequence[Sequences], device: torch.device
    ) -> list[Activations]:
        def compute(places: list[int]) -> list[Activations]:
            with self._stage_model.allowing_int8(point) as model:
                return read_activations(model, [documents[it] for it in places], device)

        keys = [list(map(vars, sequences)) for sequences in documents]
        found = self._cache.within("activations", point).each(keys, compute)
        return [Activations(states.to(device), *rest) for states, *rest in found]


def in_groups(features: Sequence[DocumentFeatures]) -> Iterator[Sequence[DocumentFeatures]]:
    """Splits the documents into small groups, since scoring makes several copies of their activations."""
    lengths = [len(document.prompt) + len(document.tokens) for document in features]
    return (features[rows] for rows in consecutive_groups(lengths, TOKENS_SCORED_AT_ONCE))


def _with_prompt_of(document: DocumentFeatures, other: DocumentFeatures) -> DocumentFeatures:
    return replace(
        document,
        prompt=other.prompt,
        prompt_positions=other.prompt_positions,
        prompt_sketch=other.prompt_sketch,
    )


def _prompts(sequences: Sequences) -> list[int]:
    """Each sequence's prompt length: the number of tokens before its loss begins."""
    return [next((place for place, weight in enumerate(s.weights) if weight), 0) for s in sequences]


def _opening(sequences: Sequences, replies: Sequences, reply_tokens: int | None) -> Sequences:
    if reply_tokens is None:
        return sequences
    return [s.cut(start + reply_tokens) for s, start in zip(sequences, _prompts(replies), strict=True)]
