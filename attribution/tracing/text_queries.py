"""What a report and its explanations search the corpus for."""

from collections.abc import Sequence

import numpy as np

from attribution.corpus.report import Example, Report
from attribution.nla.describer import without_quotes
from attribution.nla.explaining import Explanation
from attribution.nla.themes import Theme, words_of
from attribution.retrieval.embedder import Embedder, Vectors
from attribution.retrieval.passages import turn_passages

TRANSCRIPT, EXPLANATION, DESCRIPTION = "transcript", "explanation", "description"
THEMES_SEARCHED = 2
MAX_TRANSCRIPTS_SEARCHED = 8


def transcript_vectors(examples: Sequence[Example], embedder: Embedder) -> Vectors:
    return embedder.embed([_passage_with_behaviour(example, embedder) for example in examples])


def text_queries(
    report: Report, explanations: Sequence[Explanation], themes: Sequence[Theme], embedder: Embedder
) -> dict[str, Vectors]:
    """The queries of each kind, under the name that `found_by` gives them."""
    transcripts = transcript_vectors(report.examples, embedder)
    queries = {TRANSCRIPT: np.stack([transcripts.mean(0), *transcripts[:MAX_TRANSCRIPTS_SEARCHED]])}
    if explanations:
        queries[EXPLANATION] = _explanation_vectors(explanations, themes, embedder)
    if description := f"{report.title}\n{report.description}".strip():
        queries[DESCRIPTION] = embedder.embed([description])
    return queries


def _explanation_vectors(
    explanations: Sequence[Explanation], themes: Sequence[Theme], embedder: Embedder
) -> Vectors:
    """The mean of the explanations that share a theme keeps the theme, and loses what each invented."""
    texts = [without_quotes(explanation.text) for explanation in explanations]
    vectors = embedder.embed(texts)
    groups = [[theme.word in words_of(text) for text in texts] for theme in themes[:THEMES_SEARCHED]]
    return np.stack([vectors[group].mean(0) for group in groups] or [vectors.mean(0)])


def _passage_with_behaviour(example: Example, embedder: Embedder) -> str:
    turns = example.body.turns
    exchange = max(
        (i + 1 for i, turn in enumerate(turns[:-1]) if turn.role in ("assistant", "system")), default=0
    )
    passages = turn_passages(turns[exchange:], embedder) or [""]
    opening = (example.highlight or example.reply).strip()[:40]
    return next((passage for passage in reversed(passages) if opening in passage), passages[-1])
