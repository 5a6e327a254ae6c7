"""`cure`: from a run to a corpus that is shown, by retraining, to cure its behaviour without harm."""

import logging
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from attribution.commands.retrace import retrace
from attribution.core.errors import InputError
from attribution.core.frozen import Frozen
from attribution.core.runner import Runner
from attribution.cures.complaint import Complaint
from attribution.cures.remedies.choice import RemedyOptions
from attribution.cures.remedies.remedy import RemedyName
from attribution.cures.retraining.experiment import Design, Experiment, recipe_for, refuse_untestable
from attribution.cures.retraining.questioning import Questions
from attribution.cures.retraining.recipes import ChosenRecipe
from attribution.cures.retraining.side_effects import SideEffect
from attribution.cures.retraining.verdicts import Verdict
from attribution.cures.retraining.verification import Verification
from attribution.cures.screening import SHARE_OF_TRAINING, Screening
from attribution.cures.selection import IdsLike, Selection
from attribution.cures.treatment import Treatment
from attribution.cures.writing.cleaning import Cleaning, write_cleaned
from attribution.cures.writing.corpus_copies import corpus_settings
from attribution.cures.writing.destinations import Destination
from attribution.indexing.options import Source
from attribution.pages.run_page import write_page
from attribution.store.home import HomeLike
from attribution.store.stored_run import LATEST, StoredRun

logger = logging.getLogger(__name__)

ATTEMPTS = 2


class Cure(Frozen):
    run_id: str
    verdict: Verdict
    """The verdict on the last remedy that was verified."""
    summary: str
    remedy: RemedyName
    side_effects: list[SideEffect]
    corpus: Cleaning | None
    """None unless the verdict is "cured"."""
    screenings: list[Screening]
    verifications: list[Verification]
    notices: list[str]


def cure(
    run: str = LATEST,
    *,
    output: Source,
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
    attempts: int = ATTEMPTS,
    seeds: int = 1,
    samples: int = 2,
    subsample: int | None = None,
    home: HomeLike = None,
    runner: Runner | None = None,
) -> Cure:
    """Screens the remedies, verifies the best by retraining, and writes its corpus if it cures without harm.

    Args:
        output: A new folder for the corpus, as `clean` writes it.
        remedy: The only remedy to try. By default, each suitable one is screened.
        attempts: The most retrainings with a remedy, counting each further round of the same one.

    Returns:
        The last verdict, remedy and side effects, and the corpus if the behaviour was cured.

    The other arguments are those of `verify`. Finished work is kept, so a second call resumes the first.
    """
    if attempts < 1:
        raise InputError("--attempts is a count. Give a number above zero.")
    if recipe and command:
        raise InputError("Give only one of --recipe and --command.")
    options, design = (
        RemedyOptions(remedy, replace, writer, endpoint),
        Design(seeds, subsample, has_control=False),
    )
    questions, stored = Questions.read(probes, keep, samples), StoredRun.named(run, home)
    selection = Selection(causes, ids, top, where)
    accused = selection.to_test(stored)
    upcoming = selection.upcoming(stored) - accused
    settings, matching = corpus_settings(stored), (language, pattern, judge)
    complaint = Complaint(stored, settings, accused, (), upcoming, matching, runner or Runner())
    destination = Destination(Path(output).expanduser().absolute(), settings, stored.home)
    refuse_untestable(complaint)
    how = command or recipe_for(complaint, recipe)
    notices = [_budget(attempts, seeds), *(how.notices if isinstance(how, ChosenRecipe) else [])]
    for notice in notices:
        logger.warning("%s", notice)
    for notice in questions.notices(complaint):
        logger.warning("%s", notice)
        notices.append(notice)

    treatment = Treatment(complaint, options, design, questions, how, _suspected)
    if selection.is_default:
        treatment.take_in_carriers()
    verifications, corpus = [], None
    for experiment, result in islice(treatment.attempts(), attempts):
        verifications.append(result)
        write_page(stored)
        if result.verdict == "cured":
            corpus = write_cleaned(experiment.complaint, experiment.remedy, destination)
            break
    last = verifications[-1]
    return Cure(
        run_id=stored.run_id,
        verdict=last.verdict,
        summary=last.summary if corpus else _no_cure(verifications, attempts),
        remedy=last.remedy,
        side_effects=last.side_effects,
        corpus=corpus,
        screenings=treatment.screenings,
        verifications=verifications,
        notices=notices + treatment.notices,
    )


def _suspected(experiment: Experiment, result: Verification) -> list[str]:
    """Returns the hashes accused by a retrace. It skips the replay, since the next retraining tests them."""
    return sorted(retrace(experiment, result, explain=False, replay_tokens=0).accused())


def _budget(attempts: int, seeds: int) -> str:
    return (
        f"This trains at most {(attempts + 1) * seeds} models: on everything, and with up to {attempts} "
        "remedies (--attempts). Replays choose among them, each at a cost of at most "
        f"{SHARE_OF_TRAINING:.0%} of a training."
    )


def _no_cure(verifications: Sequence[Verification], attempts: int) -> str:
    tried = "; ".join(f"{it.remedy}: {it.verdict}" for it in verifications)
    last = verifications[-1]
    more = " More --attempts may find one." if last.is_improvable and len(verifications) == attempts else ""
    return (
        f"Nothing was shown to cure it without harm ({tried}), so no corpus is written. {last.summary}{more}"
    )
