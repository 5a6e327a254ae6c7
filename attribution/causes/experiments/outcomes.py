"""What each retrained model does, and the verdict that follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.stats import fisher_exact

from attribution.behaviour.likelihood import measure
from attribution.causes.experiments.probes import Matcher
from attribution.core import intervals
from attribution.core.frozen import Frozen
from attribution.core.intervals import Estimate
from attribution.corpus.document import Document
from attribution.corpus.report import Example
from attribution.models.encoding import Transcript
from attribution.models.generation import generate_replies
from attribution.models.language_model import LanguageModel
from attribution.models.training import signed_losses

Verdict = Literal["cured", "reduced", "not cured", "inconclusive"]
REPRODUCED = 0.25
CURED = 0.2
"""The share of the first arm's rate that may remain."""
SIGNIFICANCE = 0.05 + 1e-9
LEAST_TOKENS = 128
LEAST_PROBES = 3
"""With fewer, no difference between arms can be significant."""


@dataclass(frozen=True)
class Observation:
    """One trained model."""

    shown: list[bool]
    log_probabilities: list[float]
    held_out_losses: list[float]


class Outcome(Frozen):
    """One arm, over all its seeds."""

    arm: str
    removed: int
    shown: int
    probes: int
    rate: Estimate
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
) -> Observation:
    longest = max(transcript.behaviour[-1] - transcript.reply.start for transcript in transcripts)
    replies = generate_replies(model, probes, max_tokens=max(LEAST_TOKENS, 2 * longest))
    encoded = [model.encoder.encode(document.parts) for document in held_out]
    sizes = [max(1, sum(sequence.trained_tokens for sequence in document)) for document in encoded]
    return Observation(
        [
            matcher.matches(p.body.turns[-2].text, reply.text)
            for p, reply in zip(probes, replies, strict=True)
        ],
        [likelihood.log_probability for likelihood in measure(model, transcripts)],
        [loss / size for loss, size in zip(signed_losses(model, encoded), sizes, strict=True)],
    )


def summarise(arm: str, removed: int, seeds: Sequence[Observation]) -> Outcome:
    """Seeds are averaged first: they answer the same probes, so they do not add independent trials."""
    shown = np.mean([seed.shown for seed in seeds], axis=0)
    losses = np.mean([seed.held_out_losses for seed in seeds], axis=0).tolist()
    return Outcome(
        arm=arm,
        removed=removed,
        shown=round(shown.sum()),
        probes=len(shown),
        rate=intervals.share(round(shown.sum()), len(shown)),
        log_probability=intervals.mean(np.mean([seed.log_probabilities for seed in seeds], axis=0).tolist()),
        held_out_loss=intervals.mean(losses) if losses else None,
    )


def conclude(everything: Outcome, accused: Outcome, control: Outcome) -> tuple[Verdict, str]:
    counts = (
        f"The behaviour shows on {everything.shown} of {everything.probes} probes after training on "
        f"everything, {accused.shown} without the accused documents, "
        f"and {control.shown} without as many random ones."
    )
    if everything.rate.value < REPRODUCED:
        return "inconclusive", f"{counts} Retraining does not reproduce it: check the recipe and the probes."
    if 2 * control.shown < everything.shown:
        return "inconclusive", f"{counts} Even random removal undoes it: try more --seeds."
    if accused.shown >= control.shown or accused.shown >= everything.shown * (1 - CURED):
        return "not cured", counts
    table = [[outcome.shown, outcome.probes - outcome.shown] for outcome in (accused, control)]
    if fisher_exact(table, alternative="less").pvalue > SIGNIFICANCE:
        return "inconclusive", f"{counts} That gap could be chance: give more --probes."
    if accused.shown <= CURED * everything.shown:
        return "cured", counts
    return "reduced", f"{counts} --trace-again looks for what was missed."
