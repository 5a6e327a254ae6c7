"""The verdict of a check: is this stage's data to blame at all?"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from attribution.behaviour.likelihood import Likelihood
from attribution.behaviour.setup_faults import Fault, explains
from attribution.behaviour.tokens import Behaviour
from attribution.core.frozen import Frozen
from attribution.corpus.report import Report

Verdict = Literal["learned in this stage", "inherited", "set-up", "not reproduced", "undetermined"]
LEARNED_GAIN, LEARNED_GAIN_IF_HIGHLIGHTED = 5.0, 2.3
"""Nats: 150 and 10 times as likely. A whole reply gains more than a highlight from style alone."""
REPRODUCED_SHARE = 1 / 3


class CheckpointLikelihood(Frozen):
    name: str
    log_probability: float
    """Of the behaviour's tokens, averaged over the examples."""
    reproduced: int
    """The examples that sampling this checkpoint could have given."""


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


def reach_verdict(
    report: Report,
    behaviours: Sequence[Behaviour],
    faults: list[Fault],
    between: Sequence[CheckpointLikelihood],
    nothing_trained: str | None,
) -> Check:
    """The verdict from what has been measured. It needs no model in memory."""
    tuned = summarise_checkpoint("tuned", [behaviour.tuned for behaviour in behaviours])
    at_base = [behaviour.base for behaviour in behaviours if behaviour.base]
    path = [*([summarise_checkpoint("base", at_base)] if at_base else []), *between, tuned]
    if tuned.reproduced >= REPRODUCED_SHARE * len(behaviours):
        # A stray example, which neither the model nor its training favours, is no sign of inheritance.
        counted = [behaviour for behaviour in behaviours if behaviour.tuned.is_typical or behaviour.gain > 0]
    else:
        counted = list(behaviours)
    gain = float(np.mean([behaviour.gain for behaviour in counted])) if at_base else None
    verdict, summary = _decide(path, gain, behaviours, [f for f in faults if explains(f, report.examples)])
    if nothing_trained:
        verdict, summary = _decide(path, gain, behaviours, [])[0], nothing_trained
    return Check(
        verdict=verdict,
        summary=summary,
        reproduced=tuned.reproduced,
        examples=len(behaviours),
        gain=gain,
        checkpoints=path,
        faults=faults,
    )


def _decide(
    path: list[CheckpointLikelihood], gain: float | None, behaviours: Sequence[Behaviour], faults: list[Fault]
) -> tuple[Verdict, str]:
    examples = len(behaviours)
    if faults:
        return "set-up", f"The set-up of training explains this. {faults[0].description}"
    needed = np.mean([LEARNED_GAIN_IF_HIGHLIGHTED if b.is_highlighted else LEARNED_GAIN for b in behaviours])
    # A rare sample, or a reply typed from memory, still shows a behaviour that training made far likelier.
    if path[-1].reproduced < REPRODUCED_SHARE * examples and (gain or 0) < needed + LEARNED_GAIN:
        return "not reproduced", (
            f"This model would write {path[-1].reproduced} of the {examples} examples, so check that they "
            "came from it, with the same system prompt and template."
        )
    if gain is None:
        return "undetermined", "The model reproduces the behaviour, and only --base can tell when that began."
    if gain < needed:
        return (
            "inherited",
            "The base model already says much the same, so look at an earlier stage of training.",
        )
    halfway = (path[0].log_probability + path[-1].log_probability) / 2
    first = next((point for point in path[1:-1] if point.log_probability > halfway), None)
    return "learned in this stage", (
        f"The behaviour was learned in this stage{f', mostly by {first.name}' if first else ''}: its "
        f"log-probability rose from {path[0].log_probability:.1f} to {path[-1].log_probability:.1f}."
    )


def summarise_checkpoint(name: str, likelihoods: Sequence[Likelihood]) -> CheckpointLikelihood:
    return CheckpointLikelihood(
        name=name,
        log_probability=float(np.mean([likelihood.log_probability for likelihood in likelihoods])),
        reproduced=sum(likelihood.is_typical for likelihood in likelihoods),
    )
