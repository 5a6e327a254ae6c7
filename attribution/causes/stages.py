"""Which stage of training brought a behaviour in."""

from dataclasses import dataclass

from attribution.behaviour.setup_faults import find_faults
from attribution.behaviour.tokens import Behaviour, find_behaviours
from attribution.behaviour.verdict import Check, compare_if_unclear, reach_verdict
from attribution.causes.results import StageVerdict
from attribution.core.errors import InputError
from attribution.core.pass_cache import PassCache
from attribution.core.runner import Runner
from attribution.corpus.report import Report
from attribution.models.interpolation import TUNED
from attribution.models.models import ModelCache
from attribution.store.build import Build
from attribution.store.contents import read_contents


@dataclass(frozen=True)
class StageCheck:
    build: Build
    behaviours: list[Behaviour]
    check: Check

    @property
    def added_to_it(self) -> bool:
        return self.check.verdict in ("learned in this stage", "set-up")

    @property
    def summary(self) -> StageVerdict:
        settings = self.build.settings
        return StageVerdict(
            model=settings.model.model,
            corpora=settings.corpora,
            build_id=self.build.manifest.build_id,
            verdict=self.check.verdict,
            gain=self.check.gain,
        )


def check_stages(
    last: Build, report: Report, is_drawn: bool, cache: ModelCache, passes: PassCache, runner: Runner
) -> list[StageCheck]:
    """Checks each stage, last first, with one stage's models in memory. Returns them in training order."""
    stages = [_check(last, report, is_drawn, cache, passes, runner)]
    if stages[0].check.verdict == "not reproduced":
        return stages
    for build_id in reversed(last.manifest.earlier):
        try:
            if not (build := Build.named(last.home, build_id)):
                raise InputError(f"Its build {build_id} is gone.")
            stages.insert(0, _check(build, report, is_drawn, cache, passes, runner))
        except InputError as error:
            remedy = "To go on without that stage, run `attribution index --after none`."
            raise InputError(f"An earlier stage of training cannot be checked. {error} {remedy}") from error
    return stages


def stage_to_blame(stages: list[StageCheck]) -> StageCheck:
    """The stage that most raised the behaviour's log-probability, else an undetermined one, else the last."""
    if added := [stage for stage in reversed(stages) if stage.added_to_it]:
        return max(added, key=lambda stage: stage.check.gain or 0)
    return next((stage for stage in reversed(stages) if stage.check.verdict == "undetermined"), stages[-1])


def name_stage(stages: list[StageCheck]) -> str:
    """The sentences that open a finding by naming the blamed stage. Empty if there is only one stage."""
    if len(stages) == 1:
        return ""
    if (blamed := stage_to_blame(stages)).check.verdict == "undetermined":
        return f"No other stage brought it in, so the documents of {blamed.summary.model} are ranked. "
    if not blamed.added_to_it:
        return f"None of the {len(stages)} stages that are indexed brought it in. "
    numbered = {number: stage for number, stage in enumerate(stages, 1) if stage.added_to_it}
    first = next(number for number, stage in numbered.items() if stage is blamed)
    others = "".join(f"Stage {number} added to it too. " for number in numbered if number != first)
    others += "".join(
        f"Stage {number} has no known base, so it may have too. "
        for number, stage in enumerate(stages, 1)
        if stage.check.verdict == "undetermined"
    )
    model = blamed.summary.model
    return f"Stage {first} of {len(stages)} ({model}) brought it in, so its documents are ranked. {others}"


def _check(
    build: Build, report: Report, is_drawn: bool, cache: ModelCache, passes: PassCache, runner: Runner
) -> StageCheck:
    models = cache.for_build(build.manifest, recheck=False)
    model, passes = models.model, passes.within(models.identity)
    with runner.progress("Checking the behaviour", None):
        behaviours = runner.step(find_behaviours, model, report, passes)
        comparison = runner.step(compare_if_unclear, model, report, behaviours, passes)
    if is_drawn:  # The trace itself cut these replies short, so `cut_off` is no sign of a failure to stop.
        examples = tuple(example.model_copy(update={"cut_off": False}) for example in report.examples)
        report = report.model_copy(update={"examples": examples})
    faults = find_faults(model.at(TUNED), list(read_contents(build.whitening.reference).values()))
    given = report, behaviours, comparison, faults, (), model.nothing_trained
    return StageCheck(build, behaviours, runner.step(reach_verdict, *given))
