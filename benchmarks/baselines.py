"""What other methods make of a case's reports: a score for every document."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from attribution.corpus.document import parts_from_json, turns_to_text
from attribution.corpus.report import Report
from attribution.models.interpolation import MIDPOINT
from attribution.models.models import ModelCache, Models
from attribution.retrieval.search import TextSearch
from attribution.retrieval.text_queries import transcript_vectors
from attribution.store.build import Build
from benchmarks.peer import Bergson, write_model, write_rows

Rankings = dict[str, list[dict[str, float]]]
"""For each method and each report, every document's score by its id."""


def bm25(texts: Sequence[str], query: str, k1: float = 1.5, b: float = 0.75) -> np.ndarray:
    words = CountVectorizer(token_pattern=r"\w+")
    counts = words.fit_transform(texts).toarray()
    holders, lengths = (counts > 0).sum(0), counts.sum(1, keepdims=True)
    rarity = np.log(1 + (len(texts) - holders + 0.5) / (holders + 0.5))
    saturated = counts * (k1 + 1) / (counts + k1 * (1 - b + b * lengths / lengths.mean()))
    return saturated * rarity @ words.transform([query]).toarray()[0]


def by_text(build: Build, models: Models, reports: Sequence[Report]) -> Rankings:
    ids, keys, texts = zip(*build.select("SELECT doc_id, content_hash, text FROM documents"), strict=True)
    embedder, search = models.embedder, TextSearch(build)
    words = ["\n".join(turns_to_text(example.body.turns) for example in r.examples) for r in reports]
    meanings = [transcript_vectors(report.examples, embedder).mean(0) for report in reports]
    return {
        "BM25": [_by_id(ids, bm25(texts, query)) for query in words],
        "Embeddings": [_by_id(ids, search.best_passages(query, list(keys))[0]) for query in meanings],
    }


def by_bergson(build: Build, reports: Sequence[Report], peer: Bergson, folder: Path) -> Rankings:
    """Its gradient cosines, at the midpoint of training, where they rank far better than at its end.

    A query is an example's highlight, or else its reply, and a report's score is its examples' mean.
    """
    folder.mkdir(parents=True, exist_ok=True)
    models = ModelCache().for_build(build.manifest)
    encoder = models.encoder
    ids, contents = zip(*build.select("SELECT doc_id, content::VARCHAR FROM documents"), strict=True)
    parts = [(row, part) for row, content in enumerate(contents) for part in parts_from_json(content)]
    owners = np.zeros((len(ids), len(parts)), np.float32)
    for column, (row, part) in enumerate(parts):
        owners[row, column] = part.sign
    documents = write_rows([encoder.encode_whole(part.body) for _, part in parts], folder / "documents.jsonl")
    transcripts = [encoder.encode_example(example) for report in reports for example in report.examples]
    queries = write_rows(
        [t.loss_on(dict.fromkeys(t.behaviour, 1.0)) for t in transcripts], folder / "queries.jsonl"
    )
    model = write_model(models.stage, encoder.tokenizer, MIDPOINT, folder / "model")
    cosines = peer.cosines(model, documents, owners, queries, folder)
    bounds = np.cumsum([len(report.examples) for report in reports])[:-1]
    return {"bergson": [_by_id(ids, columns.mean(1)) for columns in np.split(cosines, bounds, axis=1)]}


def _by_id(ids: Sequence[str], scores: np.ndarray) -> dict[str, float]:
    return dict(zip(ids, scores.tolist(), strict=True))
