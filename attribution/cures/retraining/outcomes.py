"""What each model does on the probes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from attribution.behaviour.likelihood import measure
from attribution.core import intervals
from attribution.core.frozen import Frozen
from attribution.core.intervals import Estimate
from attribution.corpus.document import Document
from attribution.corpus.report import Example
from attribution.cures.retraining.comparisons import Shares, reply_rate
from attribution.cures.retraining.probes import Matcher
from attribution.models.generation import generate_replies
from attribution.models.language_model import LanguageModel
from attribution.tokenization.encoding import Transcript

ORIGINAL, BASE_MODEL = "original", "base"
LEAST_TOKENS = 128
LEAST_PROBES = 3


@dataclass(frozen=True)
class Observation:
    """One trained model."""

    shown: list[list[bool]]
    """For each probe, whether each of its replies shows the behaviour."""
    log_probabilities: list[float]
    held_out_losses: list[float]


class Outcome(Frozen):
    """One arm over all its seeds, or a model that the arms are compared with."""

    arm: str
    removed: int
    shown: int
    """In probes, rounded: each counts by the share of its replies that show the behaviour."""
    probes: int
    rate: Estimate
    """`shown` of `probes`."""
    replies_shown: int
    replies: int
    reply_rate: Estimate
    """`replies_shown` of `replies`, with an interval over probes."""
    log_probability: Estimate
    """Of the behaviour in the report's examples."""
    held_out_loss: Estimate | None
    """In nats a token."""


def observe(
    model: LanguageModel,
    transcripts: Sequence[Transcript],
    probes: Sequence[Example],
    matcher: Matcher,
    held_out: Sequence[Document],
    samples: int,
    seed: int,
) -> Observation:
    longest = max(transcript.behaviour[-1] - transcript.reply.start for transcript in transcripts)
    asked = [probe for probe in probes for _ in range(samples)]
    replies = generate_replies(model, asked, max(LEAST_TOKENS, 2 * longest), seed)
    shown = [
        matcher.matches(probe.body.turns[-2].text, reply.text)
        for probe, reply in zip(asked, replies, strict=True)
    ]
    return Observation(
        [shown[start : start + samples] for start in range(0, len(shown), samples)],
        [likelihood.log_probability for likelihood in measure(model, transcripts)],
        _mean_losses(model, held_out),
    )


def shares_by_probe(seeds: Sequence[Observation]) -> Shares:
    """Seeds and samples are averaged: they answer the same probes, so they add no independent trials."""
    return np.mean([seed.shown for seed in seeds], axis=(0, 2))


def summarise(arm: str, removed: int, seeds: Sequence[Observation]) -> Outcome:
    shown, replies = shares_by_probe(seeds), np.array([seed.shown for seed in seeds])
    losses = np.mean([seed.held_out_losses for seed in seeds], axis=0).tolist()
    return Outcome(
        arm=arm,
        removed=removed,
        shown=round(shown.sum()),
        probes=len(shown),
        rate=intervals.share(round(shown.sum()), len(shown)),
        replies_shown=int(replies.sum()),
        replies=replies.size,
        reply_rate=reply_rate(shown),
        log_probability=intervals.mean(np.mean([seed.log_probabilities for seed in seeds], axis=0).tolist()),
        held_out_loss=intervals.mean(losses) if losses else None,
    )


def _mean_losses(model: LanguageModel, documents: Sequence[Document]) -> list[float]:
    """Each document's loss a token: for a preference pair, the chosen reply's minus the rejected one's."""
    encoded = [model.encoder.encode(document.parts) for document in documents]
    losses = iter(model.token_losses([sequence for document in encoded for sequence in document]))
    return [
        sum(float(next(losses).numpy() @ sequence.weights) for sequence in document)
        / max(1, sum(sequence.trained_tokens for sequence in document))
        for document in encoded
    ]
