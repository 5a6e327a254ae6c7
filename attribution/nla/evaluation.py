"""How much of an activation survives the trip through text, on documents that the NLA never saw."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.corpus.document import Document
from attribution.errors import InputError
from attribution.models.language_model import LanguageModel
from attribution.nla.autoencoder import Nla, document_number
from attribution.nla.samples import take_samples

POSITIONS_PER_DOCUMENT = 5
RESAMPLES = 1000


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
    """The control: each activation against the explanation of another."""


def fraction_of_variance_explained(predicted: Tensor, actual: Tensor) -> float:
    """The published measure: both are scaled to one length, and the baseline is the targets' plain mean."""
    predicted, actual = normalize(predicted.float(), dim=1), normalize(actual.float(), dim=1)
    return float(1 - (predicted - actual).square().sum() / (actual - actual.mean(0)).square().sum())


def evaluate(nla: Nla, model: LanguageModel, documents: Iterable[Document], count: int = 200) -> Evaluation:
    seen = set(nla.seen.tolist())
    unseen = (document for document in documents if document_number(document.content_hash) not in seen)
    chosen = heapq.nlargest(count, unseen, key=lambda document: document.content_hash)
    if len(chosen) < 2:
        raise InputError("The NLA was trained on this whole corpus. Evaluate it on other documents.")
    samples = take_samples(model, [document.parts[0].body for document in chosen], nla.card.layer)
    generator = torch.Generator().manual_seed(0)
    picks = [
        torch.randint(len(sample.ids), [POSITIONS_PER_DOCUMENT], generator=generator) for sample in samples
    ]
    actual = torch.cat(
        [sample.activations[rows] for sample, rows in zip(samples, picks, strict=True)]
    ).float()
    content = torch.cat([torch.tensor(s.is_content)[rows] for s, rows in zip(samples, picks, strict=True)])
    predicted = nla.reconstructor(nla.explain(actual))

    def fve(rows: Tensor) -> float:
        return fraction_of_variance_explained(predicted[rows], actual[rows])

    by_document = torch.arange(len(actual)).view(len(samples), -1)
    draws = torch.randint(len(samples), [RESAMPLES, len(samples)], generator=generator)
    low, high = torch.tensor([fve(by_document[draw].flatten()) for draw in draws]).quantile(
        torch.tensor([0.025, 0.975])
    )
    shuffled = predicted[torch.randperm(len(actual), generator=generator)]
    return Evaluation(
        documents=len(samples),
        positions=len(actual),
        fve=fve(by_document.flatten()),
        fve_interval=(float(low), float(high)),
        fve_content=fve(content) if content.sum() > 1 else None,
        fve_shuffled=fraction_of_variance_explained(shuffled, actual),
    )
