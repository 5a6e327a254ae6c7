"""A report's behaviour as the model shows it: its tokens, its trigger and its other wordings."""

from collections.abc import Sequence
from dataclasses import dataclass

from attribution.behaviour.tokens import Behaviour
from attribution.behaviour.trigger import Trigger
from attribution.behaviour.trigger_search import TriggerSettings, find_trigger
from attribution.behaviour.wordings import Wording, WordingSettings, find_wordings
from attribution.core.runner import Runner
from attribution.corpus.document import Parts
from attribution.corpus.report import Report
from attribution.models.interpolation import TUNED, StageModel


@dataclass(frozen=True)
class Profile:
    report: Report
    behaviours: list[Behaviour]
    """One for each of the report's examples."""
    trigger: Trigger | None
    wordings: list[Wording]


def profile_behaviour(
    model: StageModel,
    report: Report,
    behaviours: list[Behaviour],
    ordinary: Sequence[Parts],
    for_trigger: TriggerSettings,
    for_wordings: WordingSettings,
    runner: Runner,
) -> Profile:
    """Finds the trigger and other wordings. `ordinary`, a random corpus sample, gives control prompts."""
    with runner.progress("Looking for a trigger", None):
        trigger = runner.step(
            find_trigger, model.at(TUNED), report.examples, behaviours, ordinary, for_trigger
        )
    with runner.progress("Looking for other wordings", None):
        wordings = runner.step(find_wordings, model, report, behaviours, ordinary, for_wordings)
    return Profile(report, behaviours, trigger, wordings)
