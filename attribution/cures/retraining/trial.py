"""One remedy's verification, from its trained arms to a verdict in the run's tables."""

from collections.abc import Mapping, Sequence

from filelock import FileLock

from attribution.checkpoints.checkpoint import Checkpoint
from attribution.cures.probes import last_message
from attribution.cures.retraining.arms import EVERYTHING, WITHOUT_RANDOM, Arm
from attribution.cures.retraining.experiment import Experiment
from attribution.cures.retraining.outcomes import BASE_MODEL, ORIGINAL, Outcome, chances_by_probe, summarise
from attribution.cures.retraining.questioning import Questioning
from attribution.cures.retraining.side_effects import by_subject
from attribution.cures.retraining.verdicts import Evidence, conclude
from attribution.cures.retraining.verification import Verification, record


def judge(
    experiment: Experiment, questioning: Questioning, arms: Mapping[Arm, Checkpoint], notices: Sequence[str]
) -> Verification:
    """Probes the original model, the base and each arm, then reaches a verdict and stores it in the run."""
    run, remedy = experiment.complaint.run, experiment.remedy
    experiment.check_original()
    observed = questioning.observe_all(arms)
    side_effects = questioning.side_effects(arms, observed)
    control = WITHOUT_RANDOM if WITHOUT_RANDOM in observed else EVERYTHING
    rates = (chances_by_probe(observed[it]) for it in (EVERYTHING, remedy.arm, control, ORIGINAL, BASE_MODEL))
    evidence = Evidence(*rates)
    verdict, summary = conclude(evidence, side_effects, remedy.description, control == WITHOUT_RANDOM)

    def outcome(name: str) -> Outcome:
        own = {arm: checkpoint.folder for arm, checkpoint in arms.items() if arm.name == name}
        removed = next((arm.removed for arm in own), 0)
        return summarise(name, observed[name], len(experiment.held_out), removed, list(own.values()))

    result = Verification(
        run_id=run.run_id,
        verdict=verdict,
        summary=" ".join([summary, *_limits(experiment, questioning)]),
        remedy=remedy.name,
        side_effects=side_effects,
        matcher=experiment.complaint.matcher.description,
        probes=list(map(last_message, questioning.probes)),
        arms=list(map(outcome, dict.fromkeys(arm.name for arm in arms))),
        notices=list(notices),
        references=list(map(outcome, [ORIGINAL, BASE_MODEL])),
        remaining=evidence.remaining,
        p_value=evidence.p_value,
    )
    with FileLock(run.folder / "verifications.lock"):
        record(run, result, observed)
    return result


def _limits(experiment: Experiment, questioning: Questioning) -> list[str]:
    """Returns the summary's caveats: where side effects were sought, and the limits of the design."""
    subjects, subsample = "; ".join(by_subject(questioning.checks)), experiment.design.subsample
    rests_on = ["one seed"] * (experiment.design.seeds == 1) + (
        [f"a subsample of {subsample:,} other documents"] if subsample else []
    )
    if withheld := len(experiment.withheld):
        rests_on.append(f"arms that lack {withheld} of the accused, withheld to measure side effects")
    return [
        f"Side effects were sought on: {subjects}."
        if subjects
        else "Too few documents are held out to seek side effects on: give --keep.",
        *([f"This rests on {' and '.join(rests_on)}."] if rests_on else []),
    ]
