"""Each kind of pass that a trace makes, on one model and with nothing stored: no DuckDB, FAISS or Prefect."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch.nn.functional import normalize

from attribution.behaviour.tokens import find_behaviours
from attribution.causes.replay.schedule import EPOCHS_IN_ARM, Scheduler
from attribution.causes.replay.training import replaying
from attribution.checkpoints.checkpoint import find_stage
from attribution.core.pass_cache import NO_CACHE
from attribution.core.progress import no_progress
from attribution.core.settings import LossSettings, ModelSettings, SketchSettings
from attribution.corpus.records import read_record, record_fields
from attribution.corpus.report import parse_report
from attribution.gradients.projection import Projector
from attribution.gradients.whitening import Whitening
from attribution.models.interpolation import BASE, MIDPOINT, TUNED, StageModel
from attribution.nla.explaining import ROWS_AT_ONCE, verbalize
from attribution.nla.own.autoencoder import Autoencoder
from attribution.nla.training.pipeline import new_card
from attribution.nla.training.settings import NlaSettings
from attribution.ranking.combination import score
from attribution.ranking.evidence import Evidence, Table
from attribution.ranking.examples import read_examples
from attribution.ranking.features import DocumentFeatures, FeatureReader
from attribution.ranking.settings import RankingSettings
from attribution.ranking.signals import SIGNALS
from attribution.ranking.signals.signal import Query
from attribution.tokenization.encoding import load_encoder
from attribution.tokenization.sequences import batches

Record = dict[str, str]
SKETCH_WIDTH, EMBEDDING_WIDTH, BACKGROUND = 4096, 384, 8


class Passes:
    """A method for each kind of pass, which returns the tokens that it read or wrote."""

    def __init__(self, adapter: Path, records: Sequence[Record], examples: Sequence[Record]) -> None:
        stage = find_stage(settings := ModelSettings(model=str(adapter)))
        self._model = StageModel(stage, encoder := load_encoder(stage, LossSettings(), False), settings)
        self._documents = [read_record(record_fields(record, {})).parts for record in records]
        self._encoded = list(map(encoder.encode, self._documents))
        self._tokens = sum(len(sequence) for document in self._encoded for sequence in document)
        self._behaviours = find_behaviours(self._model, parse_report({"examples": examples}, "examples"))
        self._settings = RankingSettings()

    @torch.no_grad()
    def forward(self) -> int:
        """transformers' own pass, with all its logits."""
        model = self._model.at(TUNED)
        for batch in batches([it for document in self._encoded for it in document], model.batch_tokens):
            model.network(input_ids=batch.ids.to(model.device), use_cache=False)
        return self._tokens

    def sketch(self) -> int:
        with self._model.allowing_int8(MIDPOINT, backward=True) as model:
            projected = Projector(model).project(self._encoded)
        self._whitening = Whitening.fit(projected, SKETCH_WIDTH, SketchSettings().damping)
        _require_finite(self._whitening.sketch(projected), "sketch")
        return self._tokens

    def rank(self) -> int:
        _require_finite(torch.from_numpy(score(self.evidence(), self._settings)), "score")
        return self._tokens

    def evidence(self) -> Evidence:
        """The documents' scores by every signal, against the first few. It needs `sketch`'s whitening."""
        reader, behaviours = FeatureReader(self._model, self._whitening, NO_CACHE), self._behaviours
        examples = read_examples(reader, behaviours, _embeddings(len(behaviours)).numpy())
        background = [
            it for chunk in reader.read_documents(self._documents[:BACKGROUND]) for it in _embedded(chunk)
        ]
        query = Query(behaviours, examples, background, {})
        signals = [signal(query) for signal in SIGNALS]
        chunks = map(_embedded, reader.read_documents(self._documents[BACKGROUND:]))
        table = Table.joining([Table.of(signals, chunk) for chunk in chunks])
        return Evidence(table, Table.of(signals, background), torch.ones(len(table)).double().numpy())

    def replay(self) -> int:
        settings, base = self._settings.replay, self._model.at(BASE)
        schedule = Scheduler(base.encoder, self._documents, settings).control(EPOCHS_IN_ARM)
        with replaying(base, schedule, settings, lambda _: None) as epochs:
            return max(epochs)

    def explain(self) -> int:
        """By an untrained NLA, which seldom stops before its limit."""
        tuned = self._model.at(TUNED)
        card = new_card(tuned, self._model.stage.tuned, NlaSettings())
        activations = tuned.activations([self._encoded[0][0].ids], card.layer)[0][1 : ROWS_AT_ONCE + 1]
        nla = Autoencoder(card, tuned, self._model.at(BASE))
        texts = verbalize(nla, activations, [0.0] * len(activations), no_progress)
        _require_finite(nla.reconstruct(texts), "reconstruction")
        return sum(len(nla.verbalizer.encode(text)) for text in texts)


def _embeddings(count: int) -> torch.Tensor:
    """Random, since the embedder's cost is small and does not grow with the model."""
    return normalize(torch.randn(count, EMBEDDING_WIDTH))


def _embedded(documents: Sequence[DocumentFeatures]) -> list[DocumentFeatures]:
    return [replace(it, passage=row) for it, row in zip(documents, _embeddings(len(documents)), strict=True)]


def _require_finite(values: torch.Tensor, name: str) -> None:
    if not values.isfinite().all():
        raise RuntimeError(f"a {name} is not finite")
