"""How true an NLA's explanations are, and how much of an activation they hold, on unseen documents."""

import heapq
import random
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.core.errors import InputError
from attribution.core.intervals import Estimate
from attribution.core.progress import Progress
from attribution.corpus.document import Document
from attribution.models.embedder import Embedder, Vectors
from attribution.models.language_model import LanguageModel
from attribution.nla.explaining import Place, activations_at, verbalize
from attribution.nla.interface import Nla, document_number
from attribution.nla.training.descriptions import describe
from attribution.nla.training.samples import Sample, Source
from attribution.nla.wording import tidied, without_quotes

POSITIONS_PER_DOCUMENT = 2
RESAMPLES = 1000
LINE_UP = 100
EXPLANATIONS, UNQUOTED, SHUFFLED, WARM_START = (
    "explanations",
    "quotes removed",
    "shuffled vectors",
    "warm-start text",
)
PROMPTS, PASSAGES = "before the reply", "within the reply"


@dataclass(frozen=True)
class Evaluation:
    documents: int
    positions: int
    fve: float
    """The fraction of variance explained, over all positions."""
    fve_interval: tuple[float, float]
    """95%, by resampling documents."""
    fve_content: float | None
    """The same on the documents' own tokens, without the chat template's."""
    fve_shuffled: float
    """Over all positions, each activation against the explanation of another."""
    content: dict[str, Estimate]
    """On content tokens: the explanations, and the three controls."""
    gain: dict[str, Estimate]
    """On content tokens, over the NLA that it was measured against, if any."""
    picked_out: dict[str, float]
    """How often an explanation is nearest to its own prompt, or its own passage, among up to 100."""
    picked_out_against: dict[str, float]
    """The same for the other NLA."""


@dataclass(frozen=True)
class Trial:
    """What one NLA made of the held-out activations."""

    actual: Tensor
    predicted: dict[str, Tensor]
    picked_out: dict[str, float]


class HeldOut:
    """Positions in unseen documents, the same for every NLA that is tried on them."""

    def __init__(
        self, model: LanguageModel, documents: Iterable[Document], seen: Collection[int], count: int
    ) -> None:
        unseen = (document for document in documents if document_number(document.content_hash) not in seen)
        chosen = heapq.nlargest(count, unseen, key=lambda document: document.content_hash)
        if len(chosen) < 2:
            raise InputError("The NLA was trained on this whole corpus. Evaluate it on other documents.")
        self._samples, draw = [Sample.of(model, *Source.of(it)) for it in chosen], random.Random(0)
        self._generator = torch.Generator().manual_seed(0)
        self._places = [
            Place(number, position)
            for number, sample in enumerate(self._samples)
            for position in draw.choices(range(len(sample.ids)), k=POSITIONS_PER_DOCUMENT)
        ]
        self._is_content = torch.tensor([self._samples[n].is_content(place) for n, place, _ in self._places])
        self._descriptions = [
            tidied(describe(self._samples[n], place, model.encoder).text) for n, place, _ in self._places
        ]
        self._sources: dict[str, dict[Place, str]] = {PROMPTS: {}, PASSAGES: {}}
        for number, sample in enumerate(self._samples):
            if sample.turns and sample.turns[-1][0] in ("assistant", None) and (reply := sample.turns[-1][1]):
                texts = [model.encoder.decode(sample.ids[it.start : it.stop]) for it in (sample.asked, reply)]
                self._sources[PASSAGES][Place(number, draw.choice(reply))] = " ".join(texts).strip()
                if sample.asked:
                    self._sources[PROMPTS][Place(number, reply.start - 1)] = texts[0]

    def activations(self, model: LanguageModel, layer: int) -> Tensor:
        places = [*self._places, *(place for sources in self._sources.values() for place in sources)]
        return activations_at(model, layer, [sample.ids for sample in self._samples], places)

    def trial(self, nla: Nla, activations: Tensor, embedder: Embedder, progress: Progress) -> Trial:
        written = iter(verbalize(nla, activations, [0.0] * len(activations), progress))
        texts = [next(written) for _ in self._places]
        picked_out = {
            name: share_picked_out(embedder.embed([next(written) for _ in own]), list(own.values()), embedder)
            for name, own in self._sources.items()
            if own
        }
        variants = {
            EXPLANATIONS: texts,
            UNQUOTED: list(map(without_quotes, texts)),
            WARM_START: self._descriptions,
        }
        predicted = {name: nla.reconstruct(variant) for name, variant in variants.items()}
        return Trial(activations[: len(texts)], predicted, picked_out)

    def evaluation(self, trial: Trial, rival: Trial | None) -> Evaluation:
        every = torch.ones_like(self._is_content)
        draws = torch.randint(len(self._samples), [RESAMPLES, len(self._samples)], generator=self._generator)
        # The first row counts each document once; the others resample them.
        counts = torch.stack(
            [torch.ones(len(self._samples)), *(draw.bincount(minlength=len(draw)) for draw in draws)]
        )
        weights = counts.repeat_interleave(POSITIONS_PER_DOCUMENT, 1)

        def fve(tried: Trial, name: str, among: Tensor) -> Tensor:
            predicted = tried.predicted[EXPLANATIONS if name == SHUFFLED else name][among]
            order = (
                torch.randperm(len(predicted), generator=self._generator) if name == SHUFFLED else slice(None)
            )
            return fraction_of_variance_explained(predicted[order], tried.actual[among], weights[:, among])

        overall, content = _estimate(fve(trial, EXPLANATIONS, every)), self._is_content
        names = [EXPLANATIONS, UNQUOTED, SHUFFLED, WARM_START] if content.sum() > 1 else []
        figures = {name: fve(trial, name, content) for name in names}
        return Evaluation(
            documents=len(self._samples),
            positions=len(self._places),
            fve=overall.value,
            fve_interval=(overall.low or 0.0, overall.high or 0.0),
            fve_content=float(figures[EXPLANATIONS][0]) if figures else None,
            fve_shuffled=float(fve(trial, SHUFFLED, every)[0]),
            content={name: _estimate(values) for name, values in figures.items()},
            gain={name: _estimate(figures[name] - fve(rival, name, content)) for name in names[:2] if rival},
            picked_out=trial.picked_out,
            picked_out_against=rival.picked_out if rival else {},
        )


def share_picked_out(explanations: Vectors, sources: Sequence[str], embedder: Embedder) -> float:
    """Of the explanations' embeddings, those that are nearest to their own source in a line-up."""
    vectors, hits = embedder.embed(sources), 0
    for start in range(0, len(sources), LINE_UP):
        # The last line-up is filled from the first, so that it is no easier.
        rows = np.arange(start, start + min(LINE_UP, len(sources))) % len(sources)
        nearest = rows[(explanations[start : start + LINE_UP] @ vectors[rows].T).argmax(1)]
        hits += sum(sources[row] == sources[own] for own, row in enumerate(nearest, start))
    return hits / len(sources)


def fraction_of_variance_explained(predicted: Tensor, actual: Tensor, weights: Tensor) -> Tensor:
    """The published measure: both are scaled to one length, and the baseline is the targets' plain mean.

    There is one figure for each row of `weights`, which says how often each position counts.
    """
    predicted, actual = normalize(predicted.float(), dim=1), normalize(actual.float(), dim=1)
    shares = weights / weights.sum(1, keepdim=True)
    variance = 1 - (shares @ actual).square().sum(1)
    return 1 - shares @ (predicted - actual).square().sum(1) / variance


def _estimate(values: Tensor) -> Estimate:
    low, high = values[1:][values[1:].isfinite()].quantile(torch.tensor([0.025, 0.975])).tolist()
    return Estimate(value=float(values[0]), low=low, high=high)
