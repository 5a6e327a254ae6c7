"""The warm start: a usable NLA from a model, a corpus and a time budget."""

import heapq
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor

from attribution.corpus.document import Document, Frozen
from attribution.errors import InputError
from attribution.models.checkpoints import absolute_name, find_stage
from attribution.models.language_model import LanguageModel
from attribution.models.settings import LossSettings, ModelSettings
from attribution.models.training import Optimiser
from attribution.nla.autoencoder import Nla, document_number, load_target
from attribution.nla.card import FORMAT, Card, signature
from attribution.nla.describer import CONNECTIVES, Description, describe
from attribution.nla.samples import Sample, take_samples
from attribution.progress import Progress, no_progress
from attribution.retrieval.embedder import Embedder
from attribution.store.files import new_folder

DEFAULT_DEPTH = 0.78
"""In SmolLM2 the language of the coming reply can be read here, and hardly at two thirds of the way up."""
HELD_OUT_EVERY = 20
MAX_DOCUMENTS = 20_000
MIN_DOCUMENTS = 8
SAMPLING_CHUNK = 256
ROWS_PER_STEP = 16
MAX_RECONSTRUCTOR_ROWS = 20_000
# Shares of the time budget. Describing and the read-outs take about the rest.
SAMPLING_SHARE, VERBALIZER_SHARE, RECONSTRUCTOR_SHARE = 0.25, 0.35, 0.2


class NlaSettings(Frozen):
    minutes: float = Field(default=15, gt=0)
    layer: int | None = Field(default=None, ge=0)
    rank: int = Field(default=8, ge=1)
    embedder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    """Names the topics, so it should know the corpus's languages."""
    seed: int = 0


def warm_start(
    documents: Iterable[Document],
    model: ModelSettings,
    output: Path,
    settings: NlaSettings,
    loss: LossSettings,
    progress: Progress = no_progress,
) -> None:
    with new_folder(output) as scratch:
        chosen = _choose(documents)
        checkpoint = find_stage(model).tuned
        target = load_target(checkpoint, model, loss)
        layer = int(DEFAULT_DEPTH * len(target.blocks)) if settings.layer is None else settings.layer
        if layer >= len(target.blocks):
            raise InputError(
                f"{model.model} has blocks 0 to {len(target.blocks) - 1}. Choose one as --layer."
            )
        embedder = Embedder(settings.embedder, model.trust_remote_code)
        torch.manual_seed(settings.seed)
        seconds = settings.minutes * 60

        samples = _sample(target, chosen, layer, seconds * SAMPLING_SHARE, progress)
        with progress("Describing activations", None):
            described = describe(samples, embedder, target.encoder.tokenizer)
        # The verbalizer must meet the read-outs' real mistakes, so the two learn from different documents.
        split = len(samples) * 4 // 5
        first, second = (
            _flatten(samples[:split], described[:split]),
            _flatten(samples[split:], described[split:]),
        )
        card = Card(
            format=FORMAT,
            model=absolute_name(model.model),
            model_fingerprint=checkpoint.fingerprint,
            layer=layer,
            width=target.config.hidden_size,
            signature=[round(value, 5) for value in signature(target).tolist()],
            rank=settings.rank,
            vocabularies=[sorted(set(words)) for words in zip(*first[1], strict=True)],
            connectives=CONNECTIVES,
        )
        nla = Nla(card, target)
        nla.seen = torch.tensor(
            [document_number(document.content_hash) for document in chosen[: len(samples)]]
        )
        with _mixed_precision(target):
            with progress("Fitting read-outs", None):
                nla.verbalizer.readouts.fit(*first, epochs=3)
            _train_verbalizer(nla, *second, seconds * VERBALIZER_SHARE, progress)
        _fit_reconstructor(nla, second[0], seconds * RECONSTRUCTOR_SHARE, progress)
        nla.save(scratch)


def _choose(documents: Iterable[Document]) -> list[Document]:
    """A sample by hash, in hash order, that always leaves some documents for evaluation."""
    eligible = (d for d in documents if document_number(d.content_hash) % HELD_OUT_EVERY)
    lowest = heapq.nsmallest(MAX_DOCUMENTS, eligible, key=lambda document: document.content_hash)
    chosen = list({document.content_hash: document for document in lowest}.values())
    if len(chosen) < MIN_DOCUMENTS:
        raise InputError(
            f"The corpus has only {len(chosen)} different documents to train on. Give it thousands."
        )
    return chosen


def _sample(
    model: LanguageModel, documents: list[Document], layer: int, seconds: float, progress: Progress
) -> list[Sample]:
    samples: list[Sample] = []
    for _ in _for_seconds("Reading activations", seconds, progress):
        if not (chunk := documents[len(samples) : len(samples) + SAMPLING_CHUNK]):
            break
        samples += take_samples(model, [document.parts[0].body for document in chunk], layer)
    return samples


def _flatten(
    samples: Sequence[Sample], described: Sequence[list[Description]]
) -> tuple[Tensor, list[Description]]:
    return torch.cat([sample.activations for sample in samples]), [d for row in described for d in row]


def _train_verbalizer(
    nla: Nla, activations: Tensor, descriptions: list[Description], seconds: float, progress: Progress
) -> None:
    optimiser = Optimiser(nla.verbalizer.trainable().values(), learning_rate=1.5e-3, warmup_steps=10)
    for fraction in _for_seconds("Training the verbalizer", seconds, progress):
        rows = torch.randint(len(descriptions), [ROWS_PER_STEP])
        nla.verbalizer.loss(activations[rows], [descriptions[row].pieces for row in rows.tolist()]).backward()
        optimiser.step(fraction)


def _fit_reconstructor(nla: Nla, activations: Tensor, seconds: float, progress: Progress) -> None:
    """Fitted to what the verbalizer really writes, so that it learns how far to trust each part."""
    order = random.Random(0).sample(range(len(activations)), min(len(activations), MAX_RECONSTRUCTOR_ROWS))
    features: list[Tensor] = []
    for _ in _for_seconds("Fitting the reconstructor", seconds, progress):
        if not (rows := order[len(features) : len(features) + SAMPLING_CHUNK]):
            break
        with _mixed_precision(nla.verbalizer.model):
            features += nla.reconstructor.features(nla.explain(activations[rows]))
    nla.reconstructor.fit(torch.stack(features), activations[order[: len(features)]])


def _for_seconds(description: str, seconds: float, progress: Progress) -> Iterator[float]:
    """Yields the share of the time used, at least once, until it is all gone."""
    started, used = time.monotonic(), 0.0
    with progress(description, seconds) as advance:
        while used < seconds:
            yield used / seconds
            before, used = used, time.monotonic() - started
            advance(used - before)


@contextmanager
def _mixed_precision(model: LanguageModel) -> Iterator[None]:
    half = model.network.get_input_embeddings().weight.dtype == torch.bfloat16
    with torch.autocast(model.device.type, torch.bfloat16, enabled=half, cache_enabled=False):
        yield
