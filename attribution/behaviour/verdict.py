"""The verdict of a check: is this stage's data to blame at all?"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from attribution.behaviour.comparison import Comparison, compare_replies
from attribution.behaviour.likelihood import Likelihood
from attribution.behaviour.setup_faults import Fault, explains
from attribution.behaviour.tokens import Behaviour
from attribution.core.frozen import Frozen
from attribution.core.pass_cache import NO_CACHE, PassCache
from attribution.corpus.report import Report
from attribution.models.interpolation import StageModel

Verdict = Literal["learned in this stage", "inherited", "set-up", "not reproduced", "undetermined"]
BLAMES_DATA: tuple[Verdict, ...] = ("learned in this stage", "undetermined")
"""The verdicts under which a document of this stage may be guilty."""
CLEAR_GAIN, CLEAR_GAIN_IF_HIGHLIGHTED = 5.0, 2.3
"""Gains that show a behaviour was learned, in nats: 150 and 10 times as likely. Less is inconclusive.

A whole reply gains more than a highlight from style alone.
"""
REPRODUCED_SHARE = 1 / 3


class CheckpointLikelihood(Frozen):
    name: str
    log_probability: float
    """Summed over the behaviour's tokens, and averaged over the examples."""
    reproduced: int
    """How many of the examples are plausible samples from this checkpoint."""


class Check(Frozen):
    verdict: Verdict
    """Undetermined only where no base is known."""
    summary: str
    reproduced: int
    examples: int
    gain: float | None
    """The log-probability that this stage added to words that the base model does not use here."""
    checkpoints: list[CheckpointLikelihood]
    faults: list[Fault]


def compare_if_unclear(
    model: StageModel, report: Report, behaviours: Sequence[Behaviour], cache: PassCache = NO_CACHE
) -> Comparison | None:
    """Samples both models, unless the likelihoods already show that training brought the behaviour in."""
    gain = _mean_gain(behaviours)
    if gain is None or gain >= _clear_gain(behaviours):
        return None
    return compare_replies(model, report.examples, cache)


def reach_verdict(
    report: Report,
    behaviours: Sequence[Behaviour],
    comparison: Comparison | None,
    faults: list[Fault],
    between: Sequence[CheckpointLikelihood],
    nothing_trained: str | None,
) -> Check:
    """The verdict from what has been measured. It needs no model in memory."""
    tuned = summarise_checkpoint("tuned", [behaviour.tuned for behaviour in behaviours])
    at_base = [behaviour.base for behaviour in behaviours if behaviour.base]
    path = [*([summarise_checkpoint("base", at_base)] if at_base else []), *between, tuned]
    verdict, summary = _decide(path, behaviours, comparison)
    account = f"{report.title} {report.description}"
    if nothing_trained:
        summary = nothing_trained
    elif fault := next((it for it in faults if explains(it, report.examples, behaviours, account)), None):
        verdict, summary = "set-up", f"The set-up of training explains this. {fault.description}"
    return Check(
        verdict=verdict,
        summary=summary,
        reproduced=tuned.reproduced,
        examples=len(behaviours),
        gain=_mean_gain(behaviours),
        checkpoints=path,
        faults=faults,
    )


def _decide(
    path: list[CheckpointLikelihood], behaviours: Sequence[Behaviour], comparison: Comparison | None
) -> tuple[Verdict, str]:
    base, tuned, gain, examples = path[0], path[-1], _mean_gain(behaviours), len(behaviours)
    rise = comparison.rise if comparison else None
    foreign = (
        f"This model would write {tuned.reproduced} of the {examples} examples, so check that they "
        "came from it, with the same system prompt and template."
    )
    # A rare sample, or a reply typed from memory, still shows a behaviour that training made far likelier.
    if not _is_reproduced(behaviours) and (gain or 0) < _clear_gain(behaviours) + CLEAR_GAIN:
        return "not reproduced", foreign
    if gain is None:
        return "undetermined", "The model reproduces the behaviour, and only --base can tell when that began."
    if comparison and not rise and (comparison.base_says_it or base.reproduced >= tuned.reproduced):
        return "inherited", (
            "The base model already says much the same, as often, so look at an earlier stage of training."
        )
    if comparison and not rise and 2 * tuned.reproduced < examples:
        return "not reproduced", foreign
    halfway = (base.log_probability + tuned.log_probability) / 2
    first = next((point for point in path[1:-1] if point.log_probability > halfway), None)
    evidence = f"its log-probability rose from {base.log_probability:.1f} to {tuned.log_probability:.1f}"
    return "learned in this stage", (
        f"The behaviour was learned in this stage{f', mostly by {first.name}' if first else ''}: "
        f"{rise.summary if rise else evidence}."
    )


def _is_reproduced(behaviours: Sequence[Behaviour]) -> bool:
    return sum(behaviour.tuned.is_typical for behaviour in behaviours) >= REPRODUCED_SHARE * len(behaviours)


def _mean_gain(behaviours: Sequence[Behaviour]) -> float | None:
    """The mean gain, or None with no base. If reproduced, it omits outliers: atypical, with no gain."""
    if not behaviours[0].base:
        return None
    if _is_reproduced(behaviours):
        behaviours = [
            behaviour for behaviour in behaviours if behaviour.tuned.is_typical or behaviour.gain > 0
        ]
    return float(np.mean([behaviour.gain for behaviour in behaviours]))


def _clear_gain(behaviours: Sequence[Behaviour]) -> float:
    return float(
        np.mean([CLEAR_GAIN_IF_HIGHLIGHTED if it.is_highlighted else CLEAR_GAIN for it in behaviours])
    )


def summarise_checkpoint(name: str, likelihoods: Sequence[Likelihood]) -> CheckpointLikelihood:
    return CheckpointLikelihood(
        name=name,
        log_probability=float(np.mean([likelihood.log_probability for likelihood in likelihoods])),
        reproduced=sum(likelihood.is_typical for likelihood in likelihoods),
    )
