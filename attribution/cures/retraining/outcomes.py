"""What each model does on the probes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from attribution.behaviour.likelihood import measure
from attribution.core import intervals
from attribution.core.frozen import Frozen
from attribution.core.intervals import Estimate
from attribution.corpus.report import Example
from attribution.cures.complaint import Complaint
from attribution.cures.probes import last_message, opening_surprises
from attribution.cures.retraining.comparisons import Shares, reply_rate
from attribution.models.generation import generate_replies
from attribution.models.language_model import LanguageModel
from attribution.tokenization.sequences import Sequences

ORIGINAL, BASE_MODEL = "original", "base"
LEAST_PROBES = 3


@dataclass(frozen=True)
class Observation:
    replies: list[list[str]]
    """Indexed by probe, then by sample."""
    shown: list[list[bool]]
    """Whether each reply shows the behaviour."""
    log_probabilities: list[float]
    losses: list[float]
    """The loss on each check, in nats a token."""
    chances: Sequence[float] = ()
    """For each probe, the chance that a reply shows the behaviour, estimated with less noise than `shown`."""


class Outcome(Frozen):
    """The results of one arm over all its seeds, or of the original or the base model."""

    arm: str
    removed: int
    shown: int
    """The sum over probes of the share of replies that show the behaviour, rounded."""
    probes: int
    rate: Estimate
    """`shown` of `probes`."""
    replies_shown: int
    replies: int
    reply_rate: Estimate
    """`replies_shown` of `replies`, with an interval over probes."""
    log_probability: Estimate
    """The log-probability of the behaviour in the report's examples."""
    held_out_loss: Estimate | None
    """In nats a token."""
    folders: list[str]
    """The folders of an arm's models, one for each seed."""


def observe(
    model: LanguageModel,
    complaint: Complaint,
    probes: Sequence[Example],
    samples: int,
    seed: int,
) -> Observation:
    """Samples and judges the model's replies to the probes. `losses` is left empty."""
    asked = [probe for probe in probes for _ in range(samples)]
    replies, openings = generate_replies(model, asked, complaint.reply_tokens, seed), complaint.short_openings
    pairs = zip(asked, replies, strict=True)
    shown = np.array([complaint.matcher.matches(last_message(probe), reply.text) for probe, reply in pairs])
    # The chance of an example's opening is computed exactly. Only other openings need to be sampled.
    opens_so = np.array([any(reply.ids[: len(it)] == it for it in openings) for reply in replies])
    exact = sum(np.exp(-opening_surprises(model, probes, opening).numpy()) for opening in openings)
    chances = exact + (shown & ~opens_so).reshape(-1, samples).mean(1)
    return Observation(
        [
            [reply.text for reply in replies[start : start + samples]]
            for start in range(0, len(asked), samples)
        ],
        shown.reshape(-1, samples).tolist(),
        [likelihood.log_probability for likelihood in measure(model, complaint.transcripts)],
        [],
        chances.clip(max=1).tolist(),
    )


def chances_by_probe(seeds: Sequence[Observation]) -> Shares:
    """Each probe's chance, to two decimals. Seeds share the probes, so they are averaged, not pooled."""
    return np.mean([seed.chances for seed in seeds], axis=0).round(2)


def summarise(
    arm: str, seeds: Sequence[Observation], held_out: int, removed: int = 0, folders: Sequence[Path] = ()
) -> Outcome:
    """Combines a model's observations over seeds. The first `held_out` losses are on held-out documents."""
    replies = np.array([seed.shown for seed in seeds])
    shown = replies.mean(axis=(0, 2))
    losses = np.mean([seed.losses[:held_out] for seed in seeds], axis=0).tolist()
    return Outcome(
        arm=arm,
        removed=removed,
        shown=round(shown.sum()),
        probes=len(shown),
        rate=intervals.share(round(shown.sum()), len(shown)),
        replies_shown=int(replies.sum()),
        replies=replies.size,
        reply_rate=reply_rate(shown),
        log_probability=intervals.mean(
            np.mean([seed.log_probabilities for seed in seeds], axis=0).tolist(), most=0
        ),
        held_out_loss=intervals.mean(losses) if losses else None,
        folders=list(map(str, folders)),
    )


def mean_losses(model: LanguageModel, documents: Sequence[Sequences]) -> list[float]:
    """Each document's loss a token: for a preference pair, the chosen reply's minus the rejected one's."""
    tokens = [max(1, sum(sequence.trained_tokens for sequence in document)) for document in documents]
    return (model.document_losses(documents).numpy() / tokens).tolist()
