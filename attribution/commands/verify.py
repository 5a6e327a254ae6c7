"""One verification, from a run to its row in `verifications`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import Field

from attribution.behaviour.reports import encode_examples
from attribution.checkpoints.checkpoint import Checkpoint
from attribution.commands.index import index
from attribution.commands.trace import trace
from attribution.core.errors import InputError
from attribution.core.files import new_id, now
from attribution.core.frozen import Frozen
from attribution.core.intervals import Estimate
from attribution.core.runner import Runner
from attribution.corpus.prompts import read_prompts
from attribution.corpus.report import Example
from attribution.cures.retraining.arms import EVERYTHING, WITHOUT_ACCUSED, WITHOUT_RANDOM, Arm
from attribution.cures.retraining.experiment import ARMS_FOLDER, Experiment
from attribution.cures.retraining.outcomes import (
    BASE_MODEL,
    LEAST_PROBES,
    ORIGINAL,
    Observation,
    Outcome,
    observe,
    shares_by_probe,
    summarise,
)
from attribution.cures.retraining.probes import Matcher, choose_matcher
from attribution.cures.retraining.recipes import ChosenRecipe
from attribution.cures.retraining.trainers import write_data
from attribution.cures.retraining.verdicts import Evidence, Verdict, conclude
from attribution.cures.selection import IdsLike, Selection
from attribution.indexing.options import Source
from attribution.models.interpolation import BASE, TUNED
from attribution.models.language_model import LanguageModel
from attribution.models.models import ModelCache, Models
from attribution.pages.run_page import write_page
from attribution.store import database
from attribution.store.home import HomeLike
from attribution.store.stored_run import LATEST, StoredRun
from attribution.store.tables.of_runs import VERIFICATIONS
from attribution.store.tables.of_verifications import REFERENCES

logger = logging.getLogger(__name__)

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
    references: list[Outcome] = Field(default_factory=list)
    """The original model and the base, on the same probes."""
    remaining: Estimate | None = None
    """The share of what training adds to the base's rate that is left without the accused."""
    p_value: float | None = None
    """Of the paired test that the rate is lower without the accused than without random documents."""


def verify(
    run: str = LATEST,
    *,
    probes: Source | list[str] | None = None,
    language: str | None = None,
    pattern: str | None = None,
    judge: str | None = None,
    causes: Sequence[int] = (),
    ids: IdsLike | None = None,
    top: int | None = None,
    where: str | None = None,
    recipe: Source | None = None,
    command: str | None = None,
    trained: Source | None = None,
    seeds: int = 1,
    samples: int = 4,
    subsample: int | None = None,
    trace_again: bool = False,
    home: HomeLike = None,
    runner: Runner | None = None,
) -> Verification:
    """Retrains from the base on everything, without the accused, and without as many random documents.

    `probes` is a file or a list of prompts, to each of which every model gives `samples` replies.
    `causes`, `ids`, `top` and `where` choose what to remove, as for `clean`.
    `recipe` is a file that amends the recipe which the model's trainer recorded.
    `trained` names a folder from `export_arms` whose arms have been trained elsewhere.
    """
    if sum(option is not None for option in (recipe, command, trained)) > 1:
        raise InputError("Give only one of --recipe, --command and --trained.")
    if samples < 1:
        raise InputError("--samples is a count. Give a number above zero.")
    stored, selection = StoredRun.named(run, home), Selection(causes, ids, top, where)
    stored.home.writable(stored.home.path / ARMS_FOLDER, stored.folder)
    experiment = Experiment(stored, Models(stored.settings), selection, seeds, subsample, runner or Runner())
    report = experiment.run.report
    prompts = [prompt.example for prompt in read_prompts(probes)] if probes else list(report.examples)
    if len(prompts) < LEAST_PROBES:
        raise InputError(f"{len(prompts)} prompts can prove nothing. Give --probes a file of ten or more.")
    matcher = choose_matcher(report, language, pattern, judge)
    how = None if trained else command or experiment.choose_recipe(recipe)
    notices = [*(how.notices if isinstance(how, ChosenRecipe) else []), *([] if probes else [OWN_PROBES])]
    for notice in notices:  # Before the training, while a wrong recipe is cheap to mend.
        logger.warning("%s", notice)
    trained_arms = experiment.train(how) if how else experiment.find_trained(Path(trained or ""))

    experiment.check_original()
    observed = _probe(experiment, trained_arms, prompts, matcher, samples)
    outcomes = [summarise(arm.name, arm.removed, observed[arm.name]) for arm in trained_arms if arm.seed == 0]
    names = [EVERYTHING, WITHOUT_ACCUSED, WITHOUT_RANDOM, ORIGINAL, BASE_MODEL]
    evidence = Evidence(*(shares_by_probe(observed[name]) for name in names))
    verdict, summary = conclude(evidence)
    result = Verification(
        run_id=experiment.run.run_id,
        verdict=verdict,
        summary=summary,
        matcher=matcher.description,
        arms=outcomes,
        notices=notices,
        references=[summarise(name, 0, observed[name]) for name in (ORIGINAL, BASE_MODEL)],
        remaining=evidence.remaining,
        p_value=evidence.p_value,
    )
    _record(experiment.run, result)
    if trace_again and evidence.reproduced and outcomes[1].replies_shown:
        arm = next(arm for arm in trained_arms if arm.name == WITHOUT_ACCUSED)
        return result.model_copy(update={"retrace": _trace_again(experiment, arm, trained_arms[arm].folder)})
    return result


def _probe(
    experiment: Experiment,
    arms: dict[Arm, Checkpoint],
    prompts: list[Example],
    matcher: Matcher,
    samples: int,
) -> dict[str, list[Observation]]:
    """The original model, the base and each arm, with one of them in memory at a time."""
    models, runner = experiment.models, experiment.runner
    transcripts = encode_examples(models.encoder, experiment.run.report.examples)
    observed: dict[str, list[Observation]] = {}
    with runner.progress("Probing the models", len(arms) + 2) as advance:

        def probe(name: str, model: LanguageModel, seed: int = 0) -> None:
            held_out = [] if name == ORIGINAL else experiment.held_out  # It was trained on them.
            seen = runner.step(observe, model, transcripts, prompts, matcher, held_out, samples, seed)
            observed.setdefault(name, []).append(seen)
            advance(1)

        probe(ORIGINAL, models.model.at(TUNED))
        probe(BASE_MODEL, models.model.at(BASE))
        models.unload()
        for arm, checkpoint in arms.items():
            probe(arm.name, experiment.load(checkpoint), arm.seed)
    return observed


def _trace_again(experiment: Experiment, arm: Arm, model: Path) -> str:
    """In a home of its own, since both the model and the corpus differ."""
    folder = experiment.run.folder / f"again-{new_id()}"
    data = write_data(experiment.settings, arm, folder / ".corpus")  # Hidden from the patterns of a corpus.
    settings = experiment.settings
    options: dict[str, Any] = (
        settings.model.model_dump()
        | settings.loss.model_dump()
        | {"model": model, "base": experiment.base.name}
    )
    options |= settings.reading.model_dump(exclude={"split", "revision", "subset"})
    nla = settings.nla
    if not nla and (used := experiment.run.row["nla"]):
        fitted = experiment.run.home.nlas / Path(used).name  # Which the new home would have to fit again.
        nla = str(fitted) if fitted.is_dir() else None
    options |= {"embedder": settings.embedder, "nla": nla, "sketch": settings.sketch}
    options["chat_template"] = experiment.models.encoder.renderer.template
    experiment.models.unload()
    cache = ModelCache()
    index(data, home=folder / "home", runner=experiment.runner, cache=cache, **options)
    return trace(experiment.run.report, home=folder / "home", runner=experiment.runner, cache=cache).page


def _record(run: StoredRun, result: Verification) -> None:
    shared = result.model_dump(include={"run_id", "verdict", "summary", "matcher", "p_value"})
    shared |= {"verification_id": new_id(), "created_at": now()}
    shared |= result.remaining.columns("remaining") if result.remaining else {}
    with FileLock(run.folder / "verifications.lock"):
        for table, outcomes in [(REFERENCES, result.references), (VERIFICATIONS, result.arms)]:
            rows = [shared | _columns(outcome) for outcome in outcomes]
            rows = [{name: row.get(name) for name in table.column_names} for row in rows]
            database.write_table(table, [*run.rows(table), *rows], run.folder)
        write_page(run)


def _columns(outcome: Outcome) -> dict[str, Any]:
    columns: dict[str, Any] = {"model": outcome.arm}
    for name, value in outcome:
        columns |= value.columns(name) if isinstance(value, Estimate) else {name: value}
    return columns
