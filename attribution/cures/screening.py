"""A short replay of a remedy, to tell whether it is worth a retraining."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from attribution.causes.replay.schedule import EPOCHS_IN_ARM, EPOCHS_IN_BUDGET, Scheduler
from attribution.causes.replay.training import replaying
from attribution.core.frozen import Frozen
from attribution.corpus.document import Document, Parts
from attribution.cures.complaint import Complaint
from attribution.cures.probes import last_message
from attribution.cures.remedies.remedy import RemedyName
from attribution.cures.retraining.experiment import Experiment
from attribution.cures.retraining.outcomes import LEAST_PROBES, mean_losses
from attribution.cures.retraining.questioning import Questioning
from attribution.cures.retraining.side_effects import find_side_effects
from attribution.models.generation import generate_replies
from attribution.models.interpolation import BASE
from attribution.ranking.settings import ReplaySettings

MOST_TOKENS, SHARE_OF_TRAINING = 18_000, 0.15
"""Limits on one replay's training tokens: a count, and a share of a full training's."""
LEAST_ROWS = 4
"""The fewest accused rows in a replay. A few whole rows say more about a remedy than many excerpts."""
PROMISING = 0.5
"""The share of a replay's rise over the base that a remedy may leave. A full retraining removes more."""
AS_STRONG = 0.8
"""Other documents are accused too if their replay reaches this share of the rate in the accused's.

It is high because a replay overgeneralises: innocent look-alikes reached 0.46.
"""


class Screening(Frozen):
    remedy: RemedyName
    shown_before: int
    """How many probes show the behaviour after a replay of the unchanged accused documents."""
    shown_after: int
    shown_by_base: int
    harms: list[str]
    """The `subject` of each side effect."""

    @property
    def is_promising(self) -> bool:
        left, added = self.shown_after - self.shown_by_base, self.shown_before - self.shown_by_base
        return not self.harms and left <= PROMISING * max(0, added)

    @property
    def summary(self) -> str:
        harm = f", and did worse on {'; '.join(self.harms)}" if self.harms else ""
        others = f"{self.shown_before} with no remedy and {self.shown_by_base} from the base"
        counts = f"{self.shown_after} probes, against {others}"
        return f"A replay with {self.remedy} showed the behaviour on {counts}{harm}."


@dataclass(frozen=True)
class _Replayed:
    shown: int
    losses: list[float]


def screen(experiment: Experiment, questioning: Questioning, passes: float) -> Screening | None:
    """Compares replays of the accused documents with and without the experiment's remedy.

    Returns None if the documents are too long to replay, or if the remedy could not fail. `passes` is how
    often a full training sees each document.
    """
    accused, remedy = _trained(experiment, experiment.complaint.samples.accused), experiment.remedy
    remedied = [*filter(None, map(remedy.apply, accused))]
    if not questioning.own_checks and _leaves_nothing_to_learn(experiment.complaint, accused, remedied):
        return None
    # The sample of the accused stands for all of them, so it gets its share of the additions.
    added = remedy.additions[: round(len(remedy.additions) * len(accused) / len(experiment.accused))]
    before = _replay(experiment, questioning, passes, [it.parts for it in accused])
    after = _replay(experiment, questioning, passes, remedied, added)
    if not before or not after:
        return None
    effects = find_side_effects(questioning.own_checks, np.array(before.losses), np.array(after.losses))
    return Screening(
        remedy=remedy.name,
        shown_before=before.shown,
        shown_after=after.shown,
        shown_by_base=questioning.shown_by_base,
        harms=[effect.subject for effect, _ in effects],
    )


def teach_it_too(
    documents: Sequence[Document], experiment: Experiment, questioning: Questioning, passes: float
) -> bool:
    """Whether replaying `documents` brings the behaviour back nearly as often as replaying the accused."""
    theirs, of_accused = (
        _replay(experiment, questioning, passes, [it.parts for it in _trained(experiment, group)])
        for group in (documents, experiment.complaint.samples.accused)
    )
    return bool(theirs and of_accused and theirs.shown >= max(LEAST_PROBES, AS_STRONG * of_accused.shown))


def _leaves_nothing_to_learn(
    complaint: Complaint, accused: Sequence[Document], remedied: Sequence[Parts]
) -> bool:
    """Whether the remedy drops every row, or takes the behaviour out of rows that mostly showed it."""
    return not remedied or (
        complaint.is_shown_in_most(accused) and not any(map(complaint.is_shown_in, remedied))
    )


def _trained(experiment: Experiment, documents: Sequence[Document]) -> list[Document]:
    return [it for it in documents if it.content_hash in experiment.arms[0].kept]


def _replay(
    experiment: Experiment,
    questioning: Questioning,
    passes: float,
    rows: Sequence[Parts],
    added: Sequence[Document] = (),
) -> _Replayed | None:
    complaint, models, probes = experiment.complaint, experiment.complaint.models, questioning.probes
    tokens = min(MOST_TOKENS, round(SHARE_OF_TRAINING * passes * experiment.tokens))
    ordinary = _trained(experiment, complaint.samples.ordinary)
    settings = ReplaySettings(
        tokens=tokens * EPOCHS_IN_BUDGET // EPOCHS_IN_ARM,
        neighbours=len(added),
        enough_suspects=LEAST_ROWS,
        least_suspects=LEAST_ROWS,
    )
    unseen = [check.sequences for check in questioning.own_checks]

    def run() -> _Replayed | None:
        scheduler = Scheduler(models.encoder, [it.parts for it in ordinary], settings)
        suspects = [(parts, 0) for parts in rows]
        schedule = (
            scheduler.arm(suspects, [it.parts for it in added]) if rows else scheduler.control(EPOCHS_IN_ARM)
        )
        if not schedule or schedule.lacks_context:
            return None
        base = models.model.at(BASE)
        with (
            complaint.runner.progress("Screening a remedy", schedule.steps) as advance,
            replaying(base, schedule, settings, advance) as epochs,
        ):
            list(epochs)
            replies = generate_replies(base, probes, complaint.reply_tokens, seed=0)
            losses = mean_losses(base, unseen)
        pairs = zip(probes, replies, strict=True)
        return _Replayed(
            sum(complaint.matcher.matches(last_message(it), to.text) for it, to in pairs), losses
        )

    trained_on = [part.model_dump_json() for parts in [*rows, *(it.parts for it in added)] for part in parts]
    asked = [*map(last_message, probes), *(it.ids for sequences in unseen for it in sequences)]
    key = [trained_on, asked, complaint.matcher.description, tokens]
    return complaint.remembered(_Replayed | None, key, lambda: complaint.runner.step(run))
