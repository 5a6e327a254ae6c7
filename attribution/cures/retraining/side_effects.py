"""Tests for side effects: rises in loss on replies that a remedy should not affect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from attribution.core.frozen import Frozen
from attribution.corpus.report import Example
from attribution.tokenization.sequences import Sequences

LEAST_CHECKED = 3
LEAST_RISE = 0.1
"""The smallest rise in loss that counts, in nats a token. Another seed can cause a smaller one."""
SIGNIFICANCE = 0.05
KEPT, RIGHTLY_TAUGHT = "the prompts of --keep", "prompts like those of the accused documents"

Losses = NDArray[np.float64]
"""A model's loss a token on each check, in nats."""


@dataclass(frozen=True)
class Check:
    """A reply that no arm was trained on, and that should stay as likely as it was."""

    subject: str
    sequences: Sequences
    question: Example | None
    """The prompt with which to illustrate a change. None for plain text."""


class SideEffect(Frozen):
    subject: str
    checked: int
    loss_before: float
    """In nats a token, after training on everything."""
    loss_after: float
    p_value: float
    prompt: str | None = None
    """One of the prompts whose loss rose most. The next two fields are the greedy replies to it."""
    reply_before: str | None = None
    reply_after: str | None = None

    @property
    def summary(self) -> str:
        return (
            f"On {self.subject}, the loss rose from {self.loss_before:.2f} to {self.loss_after:.2f} nats "
            f"a token ({self.checked} checked, p = {self.p_value:.2g})."
        )


def by_subject(checks: Sequence[Check]) -> Mapping[str, list[int]]:
    """Returns the indices of each subject's checks, for the subjects that have enough to test."""
    places: dict[str, list[int]] = {}
    for place, check in enumerate(checks):
        places.setdefault(check.subject, []).append(place)
    return {subject: own for subject, own in places.items() if len(own) >= LEAST_CHECKED}


def find_side_effects(
    checks: Sequence[Check], everything: Losses, remedied: Losses, *controls: Losses
) -> list[tuple[SideEffect, list[Check]]]:
    """Returns a side effect for each subject whose loss rose, with its checks, the largest rise first.

    The loss must exceed every other arm's, so that one lucky training blames nothing. Each comparison is a
    one-sided paired t-test, with Bonferroni's correction for the number of subjects.
    """
    subjects, found = by_subject(checks), []
    for subject, places in subjects.items():
        rises = remedied[places] - np.stack([other[places] for other in (everything, *controls)])
        if rises.mean(1).min() < LEAST_RISE:
            continue
        p_value = len(subjects) * stats.ttest_1samp(rises, 0, axis=1, alternative="greater").pvalue.max()
        if p_value <= SIGNIFICANCE:
            effect = SideEffect(
                subject=subject,
                checked=len(places),
                loss_before=everything[places].mean(),
                loss_after=remedied[places].mean(),
                p_value=p_value,
            )
            found.append((effect, [checks[places[row]] for row in np.argsort(-rises[0])]))
    return found
