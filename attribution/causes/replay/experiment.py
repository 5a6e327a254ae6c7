"""Runs a replay's arms: random documents first, then each group of suspects mixed with random documents."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch

from attribution.causes.replay.draws import Drawer
from attribution.causes.replay.likelihoods import TokenLosses, Yardstick
from attribution.causes.replay.results import Arm, Group, Outcome, Replay
from attribution.causes.replay.schedule import EPOCHS_IN_ARM, Schedule, Scheduler
from attribution.causes.replay.training import replaying
from attribution.causes.suspects import Documents, Suspects
from attribution.core.pass_cache import PassCache
from attribution.core.progress import Progress
from attribution.models.interpolation import BASE, TUNED, StageModel
from attribution.ranking.settings import ReplaySettings

DESCRIPTIONS: dict[Group, str] = {
    "random": "Replaying random documents",
    "leaders": "Replaying the suspects",
    "doubtful": "Replaying suspects that are unlike the rest",
    "alike": "Replaying documents with the same reply",
    "upcoming": "Replaying documents that came after training",
}
Judge = Callable[[Documents, TokenLosses, TokenLosses], Outcome]
"""Gives an arm's outcome from its group, the control's token losses and the arm's own."""
LEARNED, BARELY_LEARNED = 0.98, 0.5
"""Thresholds on an arm's fall in loss on its suspects, as a share of the tuned model's fall."""


class Experiment:
    def __init__(
        self,
        model: StageModel,
        yardstick: Yardstick,
        scheduler: Scheduler,
        settings: ReplaySettings,
        progress: Progress,
        cache: PassCache,
    ) -> None:
        """The cache's scope must cover the model."""
        self._model, self._yardstick, self.scheduler = model, yardstick, scheduler
        self._settings, self._progress, self._cache = settings, progress, cache
        self._control: TokenLosses = []
        self._arms: dict[Group, Arm] = {}

    def run(self, drawer: Drawer) -> Replay | None:
        """Runs the control and then the groups' arms. None if the leaders do not fit in the budget."""
        suspects = drawer.suspects
        if not self._schedule("leaders" if suspects.leaders else "upcoming", drawer):
            return None
        self._control, random_arm = self._run_control(epochs=1)
        # Train the control longer: style is learned in one epoch, but a corpus-wide habit keeps rising.
        if not suspects.mark and random_arm.outcome != "came back" and random_arm.recovered >= 0.5:
            self._control, random_arm = self._run_control(EPOCHS_IN_ARM)
        self._arms = {"random": random_arm}
        # If the leaders' replies are distinct, random documents may have brought back only their style.
        if suspects.are_distinct or random_arm.outcome != "came back":
            leaders = self._test("leaders", drawer, self._judge_leaders)
            # A trigger can be drawn too narrowly, and leave most of a cause in doubt.
            is_back = leaders == "came back" or self._test("doubtful", drawer, self._judge) == "came back"
            if not is_back and leaders != "partly came back":
                self._test("upcoming", drawer, self._judge)
        self.test_the_rest(drawer)
        return self.replay

    def test_the_rest(self, drawer: Drawer) -> None:
        """If the leaders came back, replays `doubtful` and `alike`, which further reading can fill."""
        if (leaders := self._arms.get("leaders")) and leaders.outcome == "came back":
            self._test("doubtful", drawer, self._judge if drawer.suspects.mark else self._judge_other_wording)
            self._test("alike", drawer, partial(self._judge, is_below_cut=True))

    @property
    def replay(self) -> Replay:
        """The arms so far."""
        return Replay(
            base_log_probability=self._yardstick.log_probability(self._yardstick.base),
            tuned_log_probability=self._yardstick.log_probability(self._yardstick.tuned),
            arms=list(self._arms.values()),
        )

    def _test(self, name: Group, drawer: Drawer, judge: Judge) -> Outcome | None:
        """Runs a group's arm, once. None if it has too few documents, or they do not fit."""
        if name not in self._arms and (schedule := self._schedule(name, drawer)):
            group = self._groups(drawer.suspects)[name]
            self._arms[name] = self._run_arm(
                name, schedule, self._control, partial(judge, group, self._control)
            )
        return self._arms[name].outcome if name in self._arms else None

    def _judge(
        self, group: Documents, control: TokenLosses, replayed: TokenLosses, is_below_cut: bool = False
    ) -> Outcome:
        yardstick, settings = self._yardstick, self._settings
        tolerance = settings.tolerance_below_cut if is_below_cut else settings.tolerance
        is_back = (
            yardstick.recovery(replayed, control).is_within(tolerance)
            and yardstick.opening_shortfall(replayed) <= settings.opening_tolerance
            and yardstick.has_the_trigger(group, self._model.at(BASE))
        )
        return "came back" if is_back else "did not come back"

    def _judge_leaders(self, group: Documents, control: TokenLosses, replayed: TokenLosses) -> Outcome:
        """As `_judge`, but allows "partly came back": brief training often falls short with a true cause.

        Unrelated documents get nowhere, and look-alikes teach the reply in full, but not when to give it.
        """
        recovery = self._yardstick.recovery(replayed, control)
        if recovery.is_within(self._settings.tolerance) or recovery.share < self._settings.partial_share:
            return self._judge(group, control, replayed)
        has_trigger = self._yardstick.has_the_trigger(group, self._model.at(BASE))
        return "partly came back" if has_trigger else "did not come back"

    def _judge_other_wording(self, _group: Documents, control: TokenLosses, replayed: TokenLosses) -> Outcome:
        is_back = self._yardstick.recovery(replayed, control).is_within(math.inf)
        return "came back" if is_back else "did not come back"

    def _groups(self, suspects: Suspects) -> dict[Group, Documents]:
        alike = suspects.alike if len(suspects.alike) >= self._settings.least_alike else []
        return {
            "leaders": suspects.leaders,
            "doubtful": suspects.doubtful,
            "alike": alike,
            "upcoming": suspects.upcoming,
        }

    def _schedule(self, name: Group, drawer: Drawer) -> Schedule | None:
        sample, neighbours = drawer.draw(name, self._groups(drawer.suspects)[name])
        return self.scheduler.arm(drawer.suspects.located(sample), [it.parts for it in neighbours])

    def _run_control(self, epochs: int) -> tuple[TokenLosses, Arm]:
        schedule, yardstick = self.scheduler.control(epochs), self._yardstick
        with self._training("random", schedule) as training:
            *_, tokens = training
            surprises = yardstick.surprises(self._model.at(BASE))
        is_back = yardstick.recovery(surprises, yardstick.base).is_within(self._settings.tolerance)
        outcome: Outcome = "came back" if is_back else "did not come back"
        # Cap at the base's loss: DPO's random rows can suppress the behaviour, and undoing that is no proof.
        control = list(map(torch.minimum, surprises, yardstick.base))
        return control, self._arm("random", schedule, tokens, surprises, yardstick.base, outcome)

    def _run_arm(
        self, group: Group, schedule: Schedule, control: TokenLosses, judge: Callable[[TokenLosses], Outcome]
    ) -> Arm:
        """Trains until the behaviour is back, or the suspects are learned as well as by the tuned model.

        Training further would only memorise them.
        """
        cache = self._cache.within("losses", schedule.fingerprint, self._settings.model_dump_json())

        def loss(point: float, tokens: int = 0) -> float:
            """The loss on every third suspect. `tokens`, the number trained on so far, keys the cache."""
            model, watched = self._model.at(point), schedule.suspects[::3]
            [[losses]] = cache.each([[point, tokens]], lambda _: [[model.document_losses(watched)]])
            return float(losses.sum())

        before, target = loss(BASE), loss(TUNED)
        with self._training(group, schedule) as epochs:
            for tokens in epochs:
                surprises = self._yardstick.surprises(self._model.at(BASE))
                if (outcome := judge(surprises)) == "came back":
                    return self._arm(group, schedule, tokens, surprises, control, outcome)
                gained = before - loss(BASE, tokens)
                # A tuned model that did not learn these rows sets no target.
                learned = gained / (before - target) if target < before else BARELY_LEARNED
                if learned >= LEARNED:
                    break
        if learned < BARELY_LEARNED or schedule.lacks_context:
            outcome = "too short to tell"
        return self._arm(group, schedule, tokens, surprises, control, outcome)

    @contextmanager
    def _training(self, group: Group, schedule: Schedule) -> Iterator[Iterator[int]]:
        with (
            self._progress(DESCRIPTIONS[group], schedule.steps) as advance,
            replaying(self._model.at(BASE), schedule, self._settings, advance, self._cache) as epochs,
        ):
            yield epochs

    def _arm(
        self,
        group: Group,
        schedule: Schedule,
        tokens: int,
        surprises: TokenLosses,
        reference: TokenLosses,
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
