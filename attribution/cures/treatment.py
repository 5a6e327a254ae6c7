"""The search for a cure: screen the remedies, retrain with the best, and go round again while that helps."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from attribution.core.errors import InputError
from attribution.cures.complaint import Complaint
from attribution.cures.remedies.balance import add_counter_examples
from attribution.cures.remedies.choice import RemedyOptions
from attribution.cures.remedies.drop import Drop
from attribution.cures.remedies.remedy import RemedyName
from attribution.cures.retraining.experiment import Design, Experiment
from attribution.cures.retraining.questioning import Questioning, Questions
from attribution.cures.retraining.recipes import ChosenRecipe
from attribution.cures.retraining.trial import judge
from attribution.cures.retraining.verdicts import NOT_CURED
from attribution.cures.retraining.verification import Verification
from attribution.cures.screening import Screening, screen, teach_it_too

logger = logging.getLogger(__name__)

MOST_SAMPLES = 8
"""Replies sampled for each probe after an inconclusive verdict."""

Retrace = Callable[[Experiment, Verification], list[str]]
"""Traces the model retrained with the remedy, and returns the accused content hashes."""


@dataclass
class Treatment:
    complaint: Complaint
    options: RemedyOptions
    design: Design
    questions: Questions
    how: ChosenRecipe | str
    retrace: Retrace
    screenings: list[Screening] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """Why remedies were skipped, or more documents were accused."""

    def take_in_carriers(self) -> None:
        """Accuses the other documents that show the behaviour too, if a replay of them alone brings it back.

        The trace asks what caused the report's examples. A cure must also hold on other prompts.
        """
        complaint = self.complaint
        # After spillover, or if they are as many as the accused, the carriers are likely to be good rows.
        if complaint.has_spilled_over or not 0 < len(complaint.carriers) < len(complaint.accused):
            return
        experiment = Experiment(complaint, Drop(), self.design)
        questioning, passes = Questioning(experiment, self.questions), experiment.passes(self.how)
        if teach_it_too(complaint.carriers, experiment, questioning, passes):
            self.complaint = complaint.extended(it.content_hash for it in complaint.carriers)
            self.notices.append(
                f"Documents taken in beside the accused: {len(complaint.carriers)}. They have replies "
                f"{complaint.matcher.description}, and a replay of them alone brings the behaviour back."
            )
            logger.warning("%s", self.notices[-1])

    def attempts(self) -> Iterator[tuple[Experiment, Verification]]:
        """Verifies remedies until none can help. Each costs a retraining, plus one in all on everything."""
        for first in self._by_promise():
            experiment: Experiment | None = first
            while experiment:
                result = self._verify(experiment)
                if result.verdict == "inconclusive" and self.questions.samples < MOST_SAMPLES:
                    # Asking again is much cheaper than another retraining.
                    self.questions = replace(self.questions, samples=MOST_SAMPLES)
                    result = self._verify(experiment)
                yield experiment, result
                if not result.is_improvable:
                    return
                if result.side_effects or (result.remaining and result.remaining.value >= NOT_CURED):
                    break
                try:
                    experiment = self._stronger(experiment, result)
                except InputError as error:
                    self.notices.append(f"The remedy {result.remedy} was taken no further. {error}")
                    break

    def _by_promise(self) -> Iterator[Experiment]:
        """Yields remedies that pass screening, in order of preference, then the rest, best replay first."""
        names, unpromising = self.options.suited_to(self.complaint), list[tuple[Screening, Experiment]]()
        for name in names:
            if not (experiment := self._experiment(name)):
                continue
            questioning, passes = Questioning(experiment, self.questions), experiment.passes(self.how)
            if len(names) > 1 and (screening := screen(experiment, questioning, passes)):
                self.screenings.append(screening)
                logger.warning("%s", screening.summary)
                if not screening.is_promising:
                    unpromising.append((screening, experiment))
                    continue
            yield experiment
        unpromising.sort(key=lambda pair: (bool(pair[0].harms), pair[0].shown_after))
        yield from (experiment for _, experiment in unpromising)

    def _experiment(self, name: RemedyName) -> Experiment | None:
        """Returns None if the remedy cannot be applied, but raises for `drop` or the user's own choice."""
        try:
            return Experiment(self.complaint, self.options.make(name, self.complaint), self.design)
        except InputError as error:
            if name == "drop" or name == self.options.asked_for:
                raise
            self.notices.append(f"The remedy {name} was not tried. {error}")
            return None

    def _verify(self, experiment: Experiment) -> Verification:
        questioning, arms = Questioning(experiment, self.questions), experiment.train(self.how)
        key = [[it.fingerprint for it in arms.values()], experiment.remedy.description, questioning.identity]
        result = self.complaint.remembered(
            Verification, key, lambda: judge(experiment, questioning, arms, [])
        )
        logger.warning("%s: %s", result.verdict.capitalize(), result.summary)
        return result

    def _stronger(self, experiment: Experiment, result: Verification) -> Experiment | None:
        """Extends the remedy to newly accused documents and adds counter-examples. None if neither grows."""
        complaint, remedy, writer = experiment.complaint, experiment.remedy, self.options.chat_model
        added, more = len(remedy.additions), self._still_teaching(experiment, result)
        if more:
            logger.warning("Tracing what is left accuses %d more documents.", len(more))
            complaint = complaint.extended(more)
            remedy = self.options.make(remedy.name, complaint)
        if self.options.name in (None, "balance"):
            try:
                remedy = add_counter_examples(complaint, writer, 2 * added or None).beside(remedy)
            except InputError as error:
                self.notices.append(f"No counter-examples were added. {error}")
        return Experiment(complaint, remedy, self.design) if more or len(remedy.additions) > added else None

    def _still_teaching(self, experiment: Experiment, result: Verification) -> frozenset[str]:
        """The hashes newly accused by a trace of the model retrained with the remedy."""
        complaint = experiment.complaint
        is_exhausted = complaint.is_shown_in_most(complaint.samples.accused) and not complaint.carriers
        # Unless the verdict is "reduced", what seems to be left may be chance.
        if result.remedy == "balance" or result.verdict != "reduced" or is_exhausted:
            return frozenset()
        accused = complaint.remembered(
            list[str], result.arms[1].folders, lambda: self.retrace(experiment, result)
        )
        known = complaint.accused | complaint.extended_by | complaint.run.rejected
        return experiment.arms[0].kept.intersection(accused) - known
