"""`verify`: tests a remedy by retraining, and stores the verdict in the run."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from attribution.commands.retrace import retrace
from attribution.core.errors import InputError
from attribution.core.runner import Runner
from attribution.cures.complaint import Complaint
from attribution.cures.remedies.choice import RemedyOptions
from attribution.cures.remedies.remedy import RemedyName
from attribution.cures.retraining import trial
from attribution.cures.retraining.experiment import Design, Experiment, recipe_for, refuse_untestable
from attribution.cures.retraining.questioning import Questioning, Questions
from attribution.cures.retraining.recipes import ChosenRecipe
from attribution.cures.retraining.verification import Verification
from attribution.cures.selection import IdsLike, Selection
from attribution.cures.writing.corpus_copies import corpus_settings
from attribution.indexing.options import Source
from attribution.pages.run_page import write_page
from attribution.store.home import HomeLike
from attribution.store.stored_run import LATEST, StoredRun

logger = logging.getLogger(__name__)


def verify(
    run: str = LATEST,
    *,
    remedy: RemedyName | None = None,
    replace: Mapping[str, str] | None = None,
    writer: str | None = None,
    endpoint: str | None = None,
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
    """Tests a remedy, by retraining on everything, with the remedy, and without as many random documents.

    Args:
        run: A run's id, or "latest".
        remedy: With `replace`, `writer` and `endpoint`, what is done to the documents, as for `clean`.
        probes: A file or a list of prompts that bring the behaviour on. With none, some are drawn.
        keep: Prompts or transcripts on which the model must not change.
        language: This, `pattern` or `judge` tells whether a reply shows the behaviour. Give at most one.
        causes: With `ids`, `top` and `where`, chooses the documents, as for `clean`.
        recipe: A file that amends the recipe which the model's trainer recorded.
        command: Your own training command, in place of a recipe.
        trained: A folder from `export_arms` whose arms have been trained elsewhere.
        seeds: How many models to train for each arm.
        samples: How many replies each model gives to each probe.
        subsample: How many unaccused documents the arms keep. The default is all.
        trace_again: Whether to trace what is left of the behaviour in the model retrained with the remedy.

    Returns:
        The verdict, the side effects and each arm's outcome.
    """
    if sum(option is not None for option in (recipe, command, trained)) > 1:
        raise InputError("Give only one of --recipe, --command and --trained.")
    options, design = RemedyOptions(remedy, replace, writer, endpoint), Design(seeds, subsample)
    questions, stored = Questions.read(probes, keep, samples), StoredRun.named(run, home)
    accused = Selection(causes, ids, top, where).to_test(stored)
    settings, matching = corpus_settings(stored), (language, pattern, judge)
    complaint = Complaint(stored, settings, accused, matching=matching, runner=runner or Runner())
    refuse_untestable(complaint)
    how = None if trained else command or recipe_for(complaint, recipe)
    experiment = Experiment(complaint, options.chosen(complaint), design)
    found = experiment.find_trained(Path(trained)) if trained else {}
    questioning = Questioning(experiment, questions)
    notices = [*(how.notices if isinstance(how, ChosenRecipe) else []), *questions.notices(complaint)]
    for notice in notices:  # Before the training, while a wrong recipe is cheap to mend.
        logger.warning("%s", notice)
    result = trial.judge(experiment, questioning, experiment.train(how) if how else found, notices)
    write_page(stored)
    if trace_again and result.p_value is not None and result.arms[1].replies_shown:
        return result.model_copy(update={"retrace": str(retrace(experiment, result).page)})
    return result
