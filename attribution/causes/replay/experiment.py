"""Runs a replay's arms: a random sample of the corpus first, then each group of suspects mixed into one."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch

from attribution.causes.replay.likelihoods import Surprises, Yardstick
from attribution.causes.replay.objective import signed_losses, weigh_rows
from attribution.causes.replay.results import Arm, Group, Outcome, Replay
from attribution.causes.replay.schedule import EPOCHS_IN_ARM, Row, Schedule, Scheduler
from attribution.causes.suspects import Documents, Suspects
from attribution.core.progress import Advance, Progress
from attribution.gradients.temporary_lora import TemporaryLora
from attribution.models.interpolation import BASE, TUNED, StageModel
from attribution.ranking.settings import ReplaySettings

DESCRIPTIONS: dict[Group, str] = {
    "random": "Replaying random documents",
    "leaders": "Replaying the suspects",
    "doubtful": "Replaying suspects that are unlike the rest",
    "alike": "Replaying documents with the same reply",
    "upcoming": "Replaying documents that came after training",
}
LEARNED, BARELY_LEARNED = 0.98, 0.5
"""Shares of what the tuned model gained on the suspects themselves."""


class Experiment:
    def __init__(
        self,
        model: StageModel,
        yardstick: Yardstick,
        scheduler: Scheduler,
        settings: ReplaySettings,
        progress: Progress,
    ) -> None:
        self._model, self._yardstick, self._scheduler = model, yardstick, scheduler
        self._settings, self._progress = settings, progress

    def run(self, suspects: Suspects) -> Replay | None:
        """None if the leading documents do not fit in the budget."""
        yardstick, settings, groups = self._yardstick, self._settings, self._groups(suspects)
        neighbours = [document.parts for document in suspects.neighbours]
        schedules = {
            name: self._scheduler.arm(suspects.located(it), neighbours) for name, it in groups.items()
        }
        if not schedules["leaders" if suspects.leaders else "upcoming"]:
            return None
        control, random_arm = self._run_control(epochs=1)
        # Style is all learned in one epoch, and a habit of most of the corpus goes on rising.
        if not suspects.mark and random_arm.outcome != "came back" and random_arm.recovered >= 0.5:
            control, random_arm = self._run_control(EPOCHS_IN_ARM)
        arms = [random_arm]

        def replayed(group: Group, tolerance: float) -> bool:
            def is_back(surprises: Surprises) -> bool:
                if group == "doubtful" and not suspects.mark:  # It may teach another wording.
                    return yardstick.recovery(surprises, control).is_within(math.inf)
                return (
                    yardstick.recovery(surprises, control).is_within(tolerance)
                    and yardstick.opening_shortfall(surprises) <= settings.opening_tolerance
                    and yardstick.has_the_trigger(groups[group], self._model.at(BASE))
                )

            if schedule := schedules[group]:
                arms.append(self._run_arm(group, schedule, control, is_back))
            return bool(schedule) and arms[-1].outcome == "came back"

        # With a mark, what random documents bring back is only the style around it.
        if suspects.mark or random_arm.outcome != "came back":
            if replayed("leaders", settings.tolerance):
                replayed("doubtful", settings.tolerance)
                replayed("alike", settings.tolerance_below_cut)
            else:
                replayed("upcoming", settings.tolerance)
        return Replay(
            base_log_probability=yardstick.log_probability(yardstick.base),
            tuned_log_probability=yardstick.log_probability(yardstick.tuned),
            arms=arms,
        )

    def _groups(self, suspects: Suspects) -> dict[Group, Documents]:
        """The best of those below the cut are left out, since a stray guilty one would carry the rest."""
        alike = suspects.alike if len(suspects.alike) >= self._settings.least_alike else []
        return {
            "leaders": suspects.leaders,
            "doubtful": suspects.doubtful,
            "alike": alike[len(alike) // 4 :],
            "upcoming": suspects.upcoming,
        }

    def _run_control(self, epochs: int) -> tuple[Surprises, Arm]:
        schedule, yardstick = self._scheduler.control(epochs), self._yardstick
        with self._training("random", schedule) as training:
            *_, tokens = training
            surprises = yardstick.surprises(self._model.at(BASE))
        is_back = yardstick.recovery(surprises, yardstick.base).is_within(self._settings.tolerance)
        outcome: Outcome = "came back" if is_back else "did not come back"
        # Where random rows push the behaviour down, as DPO's can, undoing that earns a group no credit.
        control = list(map(torch.minimum, surprises, yardstick.base))
        return control, self._arm("random", schedule, tokens, surprises, yardstick.base, outcome)

    def _run_arm(
        self, group: Group, schedule: Schedule, control: Surprises, is_back: Callable[[Surprises], bool]
    ) -> Arm:
        """Trains until the behaviour is back, or the suspects are learned as well as by the tuned model.

        Training further would only memorise them.
        """
        watched = schedule.suspects[::3]
        before, target = (self._loss(point, watched) for point in (BASE, TUNED))
        with self._training(group, schedule) as epochs:
            for tokens in epochs:
                surprises = self._yardstick.surprises(self._model.at(BASE))
                if is_back(surprises):
                    return self._arm(group, schedule, tokens, surprises, control, "came back")
                gained = before - self._loss(BASE, watched)
                # A tuned model that did not learn these rows sets no target.
                learned = gained / (before - target) if target < before else BARELY_LEARNED
                if learned >= LEARNED:
                    break
        is_fair = learned >= BARELY_LEARNED and not schedule.lacks_context
        outcome: Outcome = "did not come back" if is_fair else "too short to tell"
        return self._arm(group, schedule, tokens, surprises, control, outcome)

    @contextmanager
    def _training(self, group: Group, schedule: Schedule) -> Iterator[Iterator[int]]:
        """Puts a new adapter on the base. Each item trains it for an epoch, and is the tokens so far."""
        model, steps = self._model.at(BASE), sum(map(len, schedule.epochs))
        lora = TemporaryLora(model, self._settings.rank, lowest_block=len(model.blocks) // 3)
        peak = self._settings.learning_rate_by_width / model.config.hidden_size

        def epochs(advance: Advance) -> Iterator[int]:
            done = tokens = 0
            for epoch in schedule.epochs:
                for rows in epoch:
                    sequences = weigh_rows(rows, model, lora, self._settings.beta)
                    lora.step(sequences, peak * min(1.0, 2 * (1 - done / steps)))
                    done, tokens = done + 1, tokens + sum(map(len, sequences))
                    advance(1)
                yield tokens

        with self._progress(DESCRIPTIONS[group], steps) as advance, lora.applied():
            yield epochs(advance)

    def _loss(self, point: float, rows: Sequence[Row]) -> float:
        return float(signed_losses(self._model.at(point), rows).sum())

    def _arm(
        self,
        group: Group,
        schedule: Schedule,
        tokens: int,
        surprises: Surprises,
        reference: Surprises,
        outcome: Outcome,
    ) -> Arm:
        return Arm(
            arm=group,
            documents=len(schedule.suspects),
            tokens=tokens,
            log_probability=self._yardstick.log_probability(surprises),
            recovered=self._yardstick.recovery(surprises, reference).share,
            outcome=outcome,
        )
