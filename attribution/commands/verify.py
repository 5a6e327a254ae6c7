"""One verification, from a run to its row in `verifications`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from attribution.commands.index import index
from attribution.commands.trace import trace
from attribution.core.errors import InputError
from attribution.core.files import new_id
from attribution.core.runner import Runner
from attribution.corpus.prompts import Prompt, read_prompts
from attribution.corpus.report import Example
from attribution.cures.remedies.remedy import RemedyName
from attribution.cures.retraining.arms import EVERYTHING, WITHOUT_RANDOM, Arm
from attribution.cures.retraining.experiment import ARMS_FOLDER, Experiment
from attribution.cures.retraining.matchers import Matcher, choose_matcher
from attribution.cures.retraining.outcomes import (
    BASE_MODEL,
    LEAST_PROBES,
    ORIGINAL,
    Outcome,
    shares_by_probe,
    summarise,
)
from attribution.cures.retraining.probes import last_message
from attribution.cures.retraining.questioning import Questioning
from attribution.cures.retraining.recipes import ChosenRecipe
from attribution.cures.retraining.side_effects import Check, by_subject
from attribution.cures.retraining.trainers import write_data
from attribution.cures.retraining.verdicts import Evidence, conclude
from attribution.cures.retraining.verification import Verification, record
from attribution.cures.selection import IdsLike, Selection
from attribution.indexing.options import Source
from attribution.models.models import ModelCache, Models
from attribution.pages.run_page import write_page
from attribution.store.home import HomeLike
from attribution.store.stored_run import LATEST, StoredRun

logger = logging.getLogger(__name__)


def verify(
    run: str = LATEST,
    *,
    remedy: RemedyName | None = None,
    replace: Mapping[str, str] | None = None,
    probes: Source | list[str] | None = None,
    keep: Source | list[str] | None = None,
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
    """Retrains from the base on everything, with the remedy, and without as many random documents.

    `probes` is a file or a list of prompts, to each of which every model gives `samples` replies.
    Without it, some are drawn. `keep` holds prompts or transcripts on which the model must not change.
    `causes`, `ids`, `top` and `where` choose the documents, and `remedy` and `replace` what is
    done to them, as for `clean`.
    `recipe` is a file that amends the recipe which the model's trainer recorded.
    `trained` names a folder from `export_arms` whose arms have been trained elsewhere.
    """
    if sum(option is not None for option in (recipe, command, trained)) > 1:
        raise InputError("Give only one of --recipe, --command and --trained.")
    if samples < 1:
        raise InputError("--samples is a count. Give a number above zero.")
    stored, selection = StoredRun.named(run, home), Selection(causes, ids, top, where)
    stored.home.writable(stored.home.path / ARMS_FOLDER, stored.folder)
    experiment = Experiment(
        stored, Models(stored.settings), selection, seeds, subsample, runner or Runner(), remedy, replace
    )
    given = _read_enough(probes, "--probes") if probes else []
    kept = _read_enough(keep, "--keep") if keep else []
    how = None if trained else command or experiment.choose_recipe(recipe)
    found = experiment.find_trained(Path(trained)) if trained else {}
    matcher = choose_matcher(stored.report, language, pattern, judge, experiment.samples.marks)
    questioning = Questioning(experiment, matcher, samples)
    prompts = [prompt.example for prompt in given] or _draw_enough(questioning, matcher)
    checks = questioning.checks(prompts, kept)
    notices = [
        *(how.notices if isinstance(how, ChosenRecipe) else []),
        *([] if given else [_drawn(prompts, matcher)]),
    ]
    for notice in notices:  # Before the training, while a wrong recipe is cheap to mend.
        logger.warning("%s", notice)
    arms = experiment.train(how) if how else found

    experiment.check_original()
    observed = questioning.observe(arms, prompts, checks)
    side_effects = questioning.side_effects(arms, checks, observed)
    names = [EVERYTHING, experiment.remedy.arm, WITHOUT_RANDOM, ORIGINAL, BASE_MODEL]
    evidence = Evidence(*(shares_by_probe(observed[name]) for name in names))
    verdict, summary = conclude(evidence, side_effects, experiment.remedy.description)

    def outcome(name: str) -> Outcome:
        own = {arm: checkpoint.folder for arm, checkpoint in arms.items() if arm.name == name}
        removed = next((arm.removed for arm in own), 0)
        return summarise(name, observed[name], len(experiment.held_out), removed, list(own.values()))

    result = Verification(
        run_id=stored.run_id,
        verdict=verdict,
        summary=" ".join([summary, *_limits(checks, seeds, subsample)]),
        remedy=experiment.remedy.name,
        side_effects=side_effects,
        matcher=matcher.description,
        probes=list(map(last_message, prompts)),
        arms=list(map(outcome, names[:3])),
        notices=notices,
        references=list(map(outcome, names[3:])),
        remaining=evidence.remaining,
        p_value=evidence.p_value,
    )
    with FileLock(stored.folder / "verifications.lock"):
        record(stored, result, observed)
        write_page(stored)
    if trace_again and evidence.reproduced and result.arms[1].replies_shown:
        arm = next(arm for arm in arms if arm.name == experiment.remedy.arm)
        return result.model_copy(update={"retrace": _trace_again(experiment, arm, arms[arm].folder)})
    return result


def _read_enough(given: Source | list[str], flag: str) -> list[Prompt]:
    if len(prompts := read_prompts(given)) < LEAST_PROBES:
        raise InputError(f"{len(prompts)} prompts can prove nothing. Give {flag} a file of ten or more.")
    return prompts


def _draw_enough(questioning: Questioning, matcher: Matcher) -> list[Example]:
    if len(drawn := questioning.draw_probes()) < LEAST_PROBES:
        raise InputError(
            f"Too few prompts like the report's got replies {matcher.description}. "
            "Give --probes a file of ten or more that bring the behaviour on."
        )
    return drawn


def _drawn(prompts: Sequence[Example], matcher: Matcher) -> str:
    listed = "".join(f"\n  {last_message(prompt)!r}" for prompt in prompts)
    return (
        f"With no --probes, the models are asked these, and judged by replies {matcher.description}:{listed}"
    )


def _limits(checks: Sequence[Check], seeds: int, subsample: int | None) -> list[str]:
    """What the verdict rests on."""
    subjects = "; ".join(by_subject(checks))
    rests_on = ["one seed"] * (seeds == 1) + (
        [f"a subsample of {subsample:,} other documents"] if subsample else []
    )
    return [
        f"Side effects were sought on: {subjects}."
        if subjects
        else "Too few documents are held out to seek side effects on: give --keep.",
        *([f"This rests on {' and '.join(rests_on)}."] if rests_on else []),
    ]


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
