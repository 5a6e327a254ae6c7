"""From a shortlist to a decision: read it, sort the suspects, replay them, and read on if they are guilty."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from attribution.behaviour.profile import Profile
from attribution.behaviour.traits import Trait
from attribution.behaviour.verdict import Check
from attribution.causes import chance
from attribution.causes.decision import Decision, decide, ruled_out
from attribution.causes.examination import Examiner, ScoredCandidates
from attribution.causes.extension import Extension, find_unread
from attribution.causes.marks import has_trait
from attribution.causes.replay.draws import Drawer
from attribution.causes.replay.experiment import Experiment
from attribution.causes.replay.likelihoods import Yardstick
from attribution.causes.replay.results import Replay
from attribution.causes.replay.schedule import Scheduler
from attribution.causes.suspects import Suspects, sort_suspects
from attribution.core.errors import InputError
from attribution.core.pass_cache import PassCache
from attribution.core.runner import Runner
from attribution.corpus.document import Parts
from attribution.models.halving import out_of_memory
from attribution.models.models import Models
from attribution.ranking.settings import RankingSettings, ReplaySettings
from attribution.retrieval.scope import Scope

ORDINARY_DOCUMENTS = 256
NO_BASE = "no base model is known to replay them from"
BLANK = "their replies are empty, and a training script may have put anything there"
NO_GROUP = "they share too little to be replayed as a group"
NO_ROOM = "the GPU ran out of memory in the replay"
OVER_BUDGET = "they do not fit in the replay's budget of {:,} tokens"
TOO_SHORT = "the replay ended before it had learned them"


@dataclass(frozen=True)
class Trial:
    """A replay, if one ran, and any obstacle that kept it from settling whether the leaders are guilty."""

    replay: Replay | None = None
    obstacle: str = ""
    tokens_needed: int | None = None
    """The budget that would remove the obstacle, if one would."""


@dataclass(frozen=True)
class Conclusion:
    found: ScoredCandidates
    decision: Decision
    mark: Trait | None = None
    trial: Trial = Trial()
    extension: Extension = field(default_factory=Extension)


@dataclass(frozen=True)
class Inquiry:
    scope: Scope
    models: Models
    profile: Profile
    settings: RankingSettings
    runner: Runner
    passes: PassCache

    def conclude(self, check: Check, examiner: Examiner) -> Conclusion:
        settings, step = self.settings, self.runner.step
        if decision := ruled_out(check, len(self.scope.build.reference_keys), settings):
            return Conclusion(step(examiner.read_leading), decision)
        found, suspects, extension = step(self.gather_suspects, examiner, settings.read_before_replay)
        self.models.model.free_int8()
        experiment = self._experiment(suspects)
        trial = step(self.replay, experiment, suspects)
        decision = decide(suspects, trial.replay, self.scope.is_whole, settings)
        if decision.accused and found.is_unfinished and not extension.settles(decision.accused, settings):
            found, suspects, extension = step(self.gather_suspects, examiner, settings.read_at_most)
            if trial.replay:
                trial = replace(trial, replay=step(self.replay_new_groups, experiment, suspects))
            decision = decide(suspects, trial.replay, self.scope.is_whole, settings)
        return Conclusion(found, decision, suspects.mark, trial, extension)

    def gather_suspects(self, examiner: Examiner, limit: int) -> tuple[ScoredCandidates, Suspects, Extension]:
        """Reads and sorts the leading candidates, then samples the unread documents with their mark."""
        build, where, eligible = self.scope.build, self.scope.where, self.scope.eligible
        reference, by_chance = self.scope.reference, chance.chance_level(build)
        examples, trigger, settings = self.profile.report.examples, self.profile.trigger, self.settings

        def sort(found: ScoredCandidates) -> Suspects:
            opposing = chance.pushing_away(examiner.shortlist.gradient_scores, by_chance)
            documents, feedback = build.documents(found.keys, where), examiner.feedback
            return sort_suspects(found, documents, opposing, examples, trigger, reference, feedback)

        found = examiner.read_leading(limit)
        if not (mark := (suspects := sort(found)).mark):
            return found, suspects, Extension()
        extension = find_unread(build, eligible, set(found.keys), mark, trigger, settings)
        is_unfinished = found.is_unfinished
        while extension.sample:
            suspects = sort(found := examiner.read_marked(extension.sample))
            share = extension.share_accused({document.content_hash for document in suspects.leaders})
            # Read more only while the share is too high to dismiss the rest, and too low to accuse them.
            if not (extension.rest and settings.read_on_above <= share < settings.extend_above):
                break
            if (room := limit - len(found.keys)) <= 0:
                is_unfinished = True
                break
            extension = extension.enlarged(max(settings.checked_sample, min(room, len(found.keys) // 4)))
        return replace(found, is_unfinished=is_unfinished), suspects, extension

    def replay(self, experiment: Experiment, suspects: Suspects) -> Trial:
        if not self.models.stage.base:
            return Trial(obstacle=NO_BASE)
        if suspects.are_blank:
            return Trial(obstacle=BLANK)
        if not (first := suspects.leaders or suspects.upcoming):
            return Trial(obstacle=NO_GROUP)
        try:
            with out_of_memory(NO_ROOM):
                replay = experiment.run(self._drawer(suspects))
        except InputError as error:
            return Trial(obstacle=str(error))
        if replay and replay.outcome("leaders") != "too short to tell":
            return Trial(replay)
        budget = self.settings.replay.tokens
        needed = experiment.scheduler.tokens_needed(suspects.located(first))
        if (needed := max(needed, ReplaySettings().tokens)) > budget or not replay:
            return Trial(replay, OVER_BUDGET.format(budget), needed)
        return Trial(replay, TOO_SHORT)

    def replay_new_groups(self, experiment: Experiment, suspects: Suspects) -> Replay:
        self.models.model.free_int8()
        with suppress(InputError), out_of_memory(NO_ROOM):  # On failure, the new groups stay untested.
            experiment.test_the_rest(self._drawer(suspects))
        return experiment.replay

    def _experiment(self, suspects: Suspects) -> Experiment:
        model, profile, settings = self.models.model, self.profile, self.settings
        scheduler = Scheduler(model.encoder, self._ordinary(suspects), settings.replay)
        yardstick = Yardstick(
            profile.report.examples, profile.behaviours, profile.trigger, model.encoder, settings
        )
        return Experiment(model, yardstick, scheduler, settings.replay, self.runner.progress, self.passes)

    def _drawer(self, suspects: Suspects) -> Drawer:
        look_up = partial(self.scope.build.documents, where=self.scope.where)
        return Drawer(suspects, look_up, self.settings.replay, self.passes)

    def _ordinary(self, suspects: Suspects) -> list[Parts]:
        suspected = {document.content_hash for document in suspects.leaders + suspects.doubtful}
        others = (
            parts for key, parts in self.scope.sample(ORDINARY_DOCUMENTS).items() if key not in suspected
        )
        return [parts for parts in others if not (suspects.mark and has_trait(parts, suspects.mark))]
