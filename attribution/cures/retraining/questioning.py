"""What the models of a verification are asked, and their replies. One model is in memory at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cache, cached_property, partial

import numpy as np

from attribution.checkpoints.checkpoint import Checkpoint
from attribution.core.errors import InputError
from attribution.core.fingerprints import fingerprint
from attribution.corpus.prompts import Prompt, PromptsLike, read_prompts
from attribution.corpus.report import Example
from attribution.cures.complaint import Complaint
from attribution.cures.drawing import DrawnPrompts
from attribution.cures.probes import last_message
from attribution.cures.retraining import checks
from attribution.cures.retraining.arms import EVERYTHING, Arm
from attribution.cures.retraining.experiment import Experiment
from attribution.cures.retraining.outcomes import (
    BASE_MODEL,
    LEAST_PROBES,
    ORIGINAL,
    Observation,
    mean_losses,
    observe,
)
from attribution.cures.retraining.side_effects import Check, SideEffect, find_side_effects
from attribution.models.generation import generate_replies
from attribution.models.interpolation import BASE, TUNED
from attribution.models.language_model import LanguageModel

EXAMPLES_TRIED = 8
Observed = dict[str, list[Observation]]
"""Observations by model name, one for each seed."""


@dataclass(frozen=True)
class Questions:
    probes: Sequence[Prompt]
    keep: Sequence[Prompt]
    samples: int

    @classmethod
    def read(cls, probes: PromptsLike | None, keep: PromptsLike | None, samples: int) -> "Questions":
        if samples < 1:
            raise InputError("--samples is a count. Give a number above zero.")
        return cls(_read_enough(probes, "--probes"), _read_enough(keep, "--keep"), samples)

    def probes_for(self, complaint: Complaint) -> list[Example]:
        """Returns the user's probes, or else the report's own prompts and new ones like them."""
        if self.probes:
            return [prompt.example for prompt in self.probes]
        if len(drawn := [*complaint.run.report.examples, *DrawnPrompts(complaint).probes()]) < LEAST_PROBES:
            raise InputError(
                f"Too few prompts like the report's got replies {complaint.matcher.description}. "
                "Give --probes a file of ten or more that bring the behaviour on."
            )
        return drawn

    def notices(self, complaint: Complaint) -> list[str]:
        listed = "".join(f"\n  {last_message(prompt)!r}" for prompt in self.probes_for(complaint))
        judged = f"judged by replies {complaint.matcher.description}"
        return [] if self.probes else [f"With no --probes, the models are asked these, and {judged}:{listed}"]


class Questioning:
    def __init__(self, experiment: Experiment, questions: Questions) -> None:
        self._experiment, self._complaint, self._questions = experiment, experiment.complaint, questions
        self._models = self._complaint.models
        taught = {it.parts[0].body.turns[-2].text.strip() for it in experiment.remedy.additions}
        self.probes = [it for it in questions.probes_for(self._complaint) if last_message(it) not in taught]
        """The probes, less any that the remedy's counter-examples train on."""
        if len(self.probes) < LEAST_PROBES:
            raise InputError("The counter-examples have the prompts of --probes. Give other probes, or none.")
        self._keep = [prompt for prompt in questions.keep if last_message(prompt.example) not in taught]

    @cached_property
    def checks(self) -> list[Check]:
        """All the checks for side effects: the held-out documents, then `own_checks`."""
        return checks.of_sources(self._experiment.held_out, self._models.encoder) + self.own_checks

    @cached_property
    def own_checks(self) -> list[Check]:
        """The checks from `--keep`, and from the withheld documents if the probes are of another kind."""
        complaint, remedy, found = self._complaint, self._experiment.remedy, []
        if self._experiment.withheld and complaint.spills_over_to(self.probes):
            for document in self._experiment.withheld:
                parts = (remedy.corrects and remedy.apply(document)) or document.parts
                found += checks.of_withheld(parts, complaint.blamed_turns(document), self._models.encoder)
        return found + (checks.of_kept(self._keep, self._models.model.at(TUNED)) if self._keep else [])

    @property
    def identity(self) -> str:
        """A fingerprint of the probes, the matcher, the number of samples and the checks."""
        return fingerprint(self._asked, _tokens_of(self.checks))

    @property
    def shown_by_base(self) -> int:
        """On how many probes the base is expected to show the behaviour."""
        return round(sum(self._observe(BASE_MODEL, lambda: self._models.model.at(BASE), []).chances))

    def observe_all(self, arms: Mapping[Arm, Checkpoint]) -> Observed:
        """Observes the original model, the base and each arm."""
        models, observed, checked = self._models, Observed(), self.checks
        with self._complaint.runner.progress("Probing the models", len(arms) + 2) as advance:
            observed[ORIGINAL] = [self._observe(ORIGINAL, lambda: models.model.at(TUNED), [])]
            observed[BASE_MODEL] = [self._observe(BASE_MODEL, lambda: models.model.at(BASE), checked)]
            models.unload()
            advance(2)
            for arm, checkpoint in arms.items():
                load = partial(self._experiment.load, checkpoint)
                seen = self._observe(checkpoint.fingerprint, load, checked, arm.seed)
                observed.setdefault(arm.name, []).append(seen)
                advance(1)
        return observed

    def _observe(
        self, name: str, load: Callable[[], LanguageModel], checked: Sequence[Check], seed: int = 0
    ) -> Observation:
        """Observes a model, caching the result in the run under `name`. It is loaded only on a miss."""
        complaint, model, step = self._complaint, cache(load), self._complaint.runner.step

        def ask() -> Observation:
            return step(observe, model(), complaint, self.probes, self._questions.samples, seed)

        def score() -> list[float]:
            return step(mean_losses, model(), [check.sequences for check in checked])

        # Cached apart: more samples do not change the losses, nor does another remedy the base's replies.
        replies = complaint.remembered(Observation, [name, seed, self._asked], ask)
        losses = complaint.remembered(list[float], [name, _tokens_of(checked)], score) if checked else []
        return replace(replies, losses=losses)

    @cached_property
    def _asked(self) -> str:
        probes = [probe.model_dump_json() for probe in self.probes]
        return fingerprint(probes, self._complaint.matcher.description, self._questions.samples)

    def side_effects(self, arms: Mapping[Arm, Checkpoint], observed: Observed) -> list[SideEffect]:
        """Finds the side effects. Each shows the one of its worst prompts whose greedy reply changed most."""
        names = dict.fromkeys(arm.name for arm in arms)
        losses = (np.mean([seed.losses for seed in observed[name]], axis=0) for name in names)
        found = [
            (effect, [check.question for check in worst if check.question][:EXAMPLES_TRIED])
            for effect, worst in find_side_effects(self.checks, *losses)
        ]
        if not any(asked for _, asked in found):
            return [effect for effect, _ in found]
        checkpoints = {arm.name: checkpoint for arm, checkpoint in arms.items() if arm.seed == 0}

        def replies(name: str) -> list[list[str]]:
            model = self._experiment.load(checkpoints[name])
            return [[reply.text for reply in generate_replies(model, asked)] for _, asked in found]

        sides = zip(found, replies(EVERYTHING), replies(self._experiment.remedy.arm), strict=True)
        return [_with_example(*effect, before, after) for effect, before, after in sides]


def _tokens_of(checked: Sequence[Check]) -> str:
    return fingerprint([[(it.ids, it.weights) for it in check.sequences] for check in checked])


def _with_example(
    effect: SideEffect, asked: Sequence[Example], before: list[str], after: list[str]
) -> SideEffect:
    if not asked:
        return effect
    row = int(np.argmin([SequenceMatcher(None, *pair).ratio() for pair in zip(before, after, strict=True)]))
    example = {"prompt": last_message(asked[row]), "reply_before": before[row], "reply_after": after[row]}
    return effect.model_copy(update=example)


def _read_enough(given: PromptsLike | None, flag: str) -> list[Prompt]:
    if 0 < len(prompts := read_prompts(given) if given else []) < LEAST_PROBES:
        raise InputError(f"{len(prompts)} prompts can prove nothing. Give {flag} a file of ten or more.")
    return prompts
