"""How much of an activation survives the trip through text, on documents that the NLA never saw."""

import heapq
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.core.errors import InputError
from attribution.core.intervals import Estimate
from attribution.core.progress import Progress
from attribution.corpus.document import Document
from attribution.models.embedder import Embedder
from attribution.models.language_model import LanguageModel
from attribution.nla.explaining import Place, activations_at, verbalize
from attribution.nla.interface import Nla, document_number
from attribution.nla.training.describer import find_truth
from attribution.nla.training.samples import Sample, read_states
from attribution.nla.training.topics import Topics
from attribution.nla.wording import without_tokens

POSITIONS_PER_DOCUMENT = 5
RESAMPLES = 1000
TOPIC_DOCUMENTS = 5000
EXPLANATIONS, UNQUOTED, SHUFFLED, WARM_START = (
    "explanations",
    "quotes removed",
    "shuffled vectors",
    "warm-start text",
)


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


@dataclass(frozen=True)
class Trial:
    """One NLA's reconstructions of the held-out activations."""

    actual: Tensor
    predicted: dict[str, Tensor]


class HeldOut:
    """Positions in unseen documents, the same for every NLA that is tried on them."""

    def __init__(
        self,
        model: LanguageModel,
        embedder: Embedder,
        documents: Iterable[Document],
        seen: Collection[int],
        count: int,
    ) -> None:
        pool = heapq.nlargest(TOPIC_DOCUMENTS + len(seen) + count, documents, key=lambda d: d.content_hash)
        unseen = [document for document in pool if document_number(document.content_hash) not in seen][:count]
        if len(unseen) < 2:
            raise InputError("The NLA was trained on this whole corpus. Evaluate it on other documents.")
        self._samples = [Sample.of(model, document.parts[0].body) for document in unseen]
        self._generator = torch.Generator().manual_seed(0)
        self._places = [
            Place(number, position)
            for number, sample in enumerate(self._samples)
            for position in torch.randint(
                len(sample.ids), [POSITIONS_PER_DOCUMENT], generator=self._generator
            ).tolist()
        ]
        self._is_content = torch.tensor(
            [self._samples[n].is_content[position] for n, position, _ in self._places]
        )
        starts = [0, *accumulate(len(sample.ids) for sample in self._samples)]
        rows = torch.tensor([starts[number] + position for number, position, _ in self._places])
        topics = Topics.found_in((d.text for d in pool[:TOPIC_DOCUMENTS]), embedder)
        finals = read_states(model, self._samples, 0)[1][rows]
        described = find_truth(self._samples, embedder, topics).descriptions(rows, finals, model, topics)
        self._descriptions = [description.text for description in described]

    def activations(self, model: LanguageModel, layer: int) -> Tensor:
        return activations_at(model, layer, [sample.ids for sample in self._samples], self._places)

    def trial(self, nla: Nla, actual: Tensor, progress: Progress) -> Trial:
        texts = verbalize(nla, actual, [0.0] * len(actual), progress)
        variants = {
            EXPLANATIONS: texts,
            UNQUOTED: list(map(without_tokens, texts)),
            WARM_START: self._descriptions,
        }
        return Trial(actual, {name: nla.reconstruct(variant) for name, variant in variants.items()})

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
        )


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
