"""One verification, from a run to its row in `verifications`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from attribution.behaviour.reports import encode_examples
from attribution.causes.experiments.arms import WITHOUT_ACCUSED, Arm
from attribution.causes.experiments.experiment import Experiment
from attribution.causes.experiments.outcomes import (
    LEAST_PROBES,
    Observation,
    Outcome,
    Verdict,
    conclude,
    observe,
    summarise,
)
from attribution.causes.experiments.probes import choose_matcher
from attribution.causes.experiments.trainers import write_data
from attribution.commands.index import index
from attribution.commands.trace import trace
from attribution.core.errors import InputError
from attribution.core.frozen import Frozen
from attribution.core.runner import Runner
from attribution.corpus.prompts import read_prompts
from attribution.indexing.options import Source
from attribution.models.models import ModelCache, Models
from attribution.pages.run_page import write_page
from attribution.store import database
from attribution.store.files import new_id, now
from attribution.store.home import HomeLike
from attribution.store.stored_run import LATEST, StoredRun
from attribution.store.tables.of_runs import VERIFICATIONS

OWN_PROBES = "With no --probes, the rate is on the report's own prompts, which the trace has seen."


class Verification(Frozen):
    run_id: str
    verdict: Verdict
    summary: str
    matcher: str
    arms: list[Outcome]
    notices: list[str]
    retrace: str | None = None
    """The page of the trace of the model retrained without the accused."""


def verify(
    run: str = LATEST,
    *,
    probes: Source | list[str] | None = None,
    language: str | None = None,
    pattern: str | None = None,
    judge: str | None = None,
    causes: Sequence[int] = (),
    recipe: Source | None = None,
    command: str | None = None,
    trained: Source | None = None,
    seeds: int = 1,
    subsample: int | None = None,
    trace_again: bool = False,
    home: HomeLike = None,
    runner: Runner | None = None,
) -> Verification:
    """Retrains from the base on everything, without the accused, and without as many random documents.

    `probes` is a file or a list of prompts. `trained` names a folder from `export_arms` whose arms
    have been trained elsewhere.
    """
    if sum(option is not None for option in (recipe, command, trained)) > 1:
        raise InputError("Give only one of --recipe, --command and --trained.")
    stored = StoredRun.named(run, home)
    experiment = Experiment(stored, Models(stored.settings), causes, seeds, subsample, runner or Runner())
    report = experiment.run.report
    prompts = [prompt.example for prompt in read_prompts(probes)] if probes else list(report.examples)
    if len(prompts) < LEAST_PROBES:
        raise InputError(f"{len(prompts)} prompts can prove nothing. Give --probes a file of ten or more.")
    matcher = choose_matcher(report, language, pattern, judge)
    trained_arms = experiment.find_trained(Path(trained)) if trained else experiment.train(recipe, command)

    transcripts = encode_examples(experiment.models.encoder, report.examples)
    observed: dict[str, list[Observation]] = {}
    with experiment.runner.progress("Probing the arms", len(trained_arms)) as advance:
        for arm, folder in trained_arms.items():
            seen = experiment.runner.step(
                observe, experiment.load(folder), transcripts, prompts, matcher, experiment.held_out
            )
            observed.setdefault(arm.name, []).append(seen)
            advance(1)
    outcomes = [summarise(arm.name, arm.removed, observed[arm.name]) for arm in trained_arms if arm.seed == 0]
    verdict, summary = conclude(*outcomes)
    result = Verification(
        run_id=experiment.run.run_id,
        verdict=verdict,
        summary=summary,
        matcher=matcher.description,
        arms=outcomes,
        notices=[] if probes else [OWN_PROBES],
    )
    _record(experiment.run, result)
    if trace_again and outcomes[1].shown:
        arm = next(arm for arm in trained_arms if arm.name == WITHOUT_ACCUSED)
        return result.model_copy(update={"retrace": _trace_again(experiment, arm, trained_arms[arm])})
    return result


def _trace_again(experiment: Experiment, arm: Arm, model: Path) -> str:
    """In a home of its own, since both the model and the corpus differ."""
    folder = experiment.run.folder / f"again-{new_id()}"
    data = write_data(experiment.settings, arm, folder)
    settings = experiment.settings
    options: dict[str, Any] = (
        settings.model.model_dump()
        | settings.loss.model_dump()
        | {"model": model, "base": experiment.base.name}
    )
    options |= settings.reading.model_dump(exclude={"split", "revision", "subset"})
    options |= {"embedder": settings.embedder, "nla": settings.nla, "sketch": settings.sketch}
    options["chat_template"] = experiment.models.encoder.renderer.template
    experiment.models.unload()
    cache = ModelCache()
    index(data, home=folder / "home", runner=experiment.runner, cache=cache, **options)
    return trace(experiment.run.report, home=folder / "home", runner=experiment.runner, cache=cache).page


def _record(run: StoredRun, result: Verification) -> None:
    shared = result.model_dump(include={"run_id", "verdict", "summary", "matcher"})
    shared |= {"verification_id": new_id(), "created_at": now()}
    rows = []
    for outcome in result.arms:
        row = shared | outcome.model_dump(include={"arm", "removed", "shown", "probes"})
        for name in ["rate", "log_probability", "held_out_loss"]:
            if estimate := getattr(outcome, name):
                row |= estimate.columns(name)
        rows.append(dict.fromkeys(VERIFICATIONS.column_names) | row)
    with FileLock(run.folder / "verifications.lock"):
        database.write_table(VERIFICATIONS, [*run.rows(VERIFICATIONS), *rows], run.folder)
        write_page(run)
