"""What a report and its explanations search the corpus for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from attribution.behaviour.likelihood import expected_tokens
from attribution.behaviour.tokens import Behaviour
from attribution.behaviour.wordings import Wording
from attribution.corpus.report import Example, Report
from attribution.explanations.themes import Theme
from attribution.models.embedder import Embedder, Vectors
from attribution.models.language_model import LanguageModel
from attribution.nla.explaining import Explanation
from attribution.nla.wording import gist, mentions
from attribution.retrieval.passages import turn_passages
from attribution.retrieval.tokens import token_weights

TRANSCRIPT, EXPLANATION, DESCRIPTION, WORDING = "transcript", "explanation", "description", "wording"
THEMES_SEARCHED = 2
MAX_TRANSCRIPTS_SEARCHED = 8


@dataclass(frozen=True)
class Meanings:
    """Embeddings of the explanations."""

    by_text: dict[str, Vectors]
    """By text, for the explanations that mention a leading theme, or for all if there are no themes."""
    by_theme: list[Vectors]
    """The mean embedding for each leading theme, since averaging cancels confabulated details."""


def transcript_vectors(examples: Sequence[Example], embedder: Embedder) -> Vectors:
    return embedder.embed([_passage_with_behaviour(example, embedder) for example in examples])


def explanation_vectors(
    explanations: Sequence[Explanation], themes: Sequence[Theme], embedder: Embedder
) -> Meanings:
    texts = [explanation.text for explanation in explanations if gist(explanation.text).strip()]
    if not texts:
        return Meanings({}, [])
    distinct = sorted(set(texts))
    vectors = dict(zip(distinct, embedder.embed(list(map(gist, distinct))), strict=True))
    groups = [
        [text for text in texts if mentions(text, theme.word)] for theme in themes[:THEMES_SEARCHED]
    ] or [texts]
    means = [np.mean([vectors[text] for text in group], axis=0) for group in groups]
    return Meanings({text: vectors[text] for group in groups for text in group}, means)


def expected_token_weights(
    model: LanguageModel, behaviours: Sequence[Behaviour], background: Sequence[str]
) -> Vectors:
    """[vocabulary]: the log ratio of a token's probability in the behaviour to its corpus share, or 0."""
    expected = [
        expected_tokens(model, it.transcript, list(it.weights.values())).numpy()
        for it in behaviours[:MAX_TRANSCRIPTS_SEARCHED]
    ]
    return token_weights(np.stack(expected), background, model.encoder.tokenizer)


def by_kind(
    report: Report, wordings: Sequence[Wording], meanings: Meanings, embedder: Embedder
) -> dict[str, Vectors]:
    """Query vectors [queries, width] by their `found_by` name. The transcripts' begin with their mean."""
    transcripts = transcript_vectors(report.examples, embedder)
    queries = {TRANSCRIPT: np.stack([transcripts.mean(0), *transcripts[:MAX_TRANSCRIPTS_SEARCHED]])}
    if wordings:
        queries[WORDING] = np.stack([transcript_vectors(it.examples, embedder).mean(0) for it in wordings])
    if meanings.by_theme:
        queries[EXPLANATION] = np.stack(meanings.by_theme)
    if description := f"{report.title}\n{report.description}".strip():
        queries[DESCRIPTION] = embedder.embed([description])
    return queries


def _passage_with_behaviour(example: Example, embedder: Embedder) -> str:
    turns = example.body.turns
    exchange = max(
        (i + 1 for i, turn in enumerate(turns[:-1]) if turn.role in ("assistant", "system")), default=0
    )
    passages = turn_passages(turns[exchange:], embedder) or [""]
    opening = (example.highlight or example.reply).strip()[:40]
    return next((passage for passage in reversed(passages) if opening in passage), passages[-1])
