"""What the models of a verification are asked, and their replies. One model is in memory at a time."""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from functools import cached_property

import numpy as np

from attribution.behaviour.prompt_edits import everyday_prompts
from attribution.behaviour.reports import encode_examples
from attribution.behaviour.trigger import Trigger
from attribution.checkpoints.checkpoint import Checkpoint
from attribution.corpus.prompts import Prompt
from attribution.corpus.report import Example
from attribution.cures.retraining import checks
from attribution.cures.retraining.arms import EVERYTHING, WITHOUT_RANDOM, Arm
from attribution.cures.retraining.experiment import Experiment
from attribution.cures.retraining.matchers import Matcher
from attribution.cures.retraining.outcomes import BASE_MODEL, ORIGINAL, Observation, observe, reply_tokens
from attribution.cures.retraining.probes import choose_probes, last_message, propose_prompts
from attribution.cures.retraining.side_effects import Check, SideEffect, find_side_effects
from attribution.models.generation import generate_replies
from attribution.models.interpolation import BASE, TUNED
from attribution.models.language_model import LanguageModel
from attribution.store.tables.of_runs import CANDIDATES
from attribution.tokenization.encoding import Transcript

EXAMPLES_TRIED = 8
Observed = dict[str, list[Observation]]
"""By model, one for each seed."""


class Questioning:
    def __init__(self, experiment: Experiment, matcher: Matcher, samples: int) -> None:
        self._experiment, self._matcher, self._samples = experiment, matcher, samples
        self._models, self._runner = experiment.models, experiment.runner

    @cached_property
    def _transcripts(self) -> list[Transcript]:
        return encode_examples(self._models.encoder, self._experiment.run.report.examples)

    def draw_probes(self) -> list[Example]:
        """The report's own prompts, and new ones like them."""
        run, model = self._experiment.run, self._models.model
        trigger = Trigger.model_validate_json(run.row["trigger"]).phrase if run.row["trigger"] else None
        documents = self._experiment.documents()
        trained = (turn.text for it in documents for turn in it.parts[0].body.turns if turn.role == "user")
        with self._runner.progress("Drawing probes", None):
            proposed = propose_prompts(run.report.examples, trigger, everyday_prompts(), model.at(BASE))
            tokens = reply_tokens(self._transcripts)
            drawn = choose_probes(proposed, trained, model.at(TUNED), self._matcher, tokens)
        return [*run.report.examples, *drawn]

    def checks(self, probes: Sequence[Example], keep: Sequence[Prompt]) -> list[Check]:
        """What must survive. The withheld documents count unless the probes are of their kind."""
        experiment = self._experiment
        found = checks.of_sources(experiment.held_out, self._models.encoder)
        if experiment.withheld and experiment.spills_over_to(probes):
            turns = {row["content_hash"]: row["turn"] for row in experiment.run.rows(CANDIDATES)}
            found += checks.of_withheld(experiment.withheld, turns, self._models.encoder)
        return found + (checks.of_kept(keep, self._models.model.at(TUNED)) if keep else [])

    def observe(
        self, arms: Mapping[Arm, Checkpoint], probes: Sequence[Example], checked: Sequence[Check]
    ) -> Observed:
        """The original model, the base and each arm."""
        observed: Observed = {}
        with self._runner.progress("Probing the models", len(arms) + 2) as advance:

            def ask(name: str, model: LanguageModel, seed: int = 0) -> None:
                unseen = [] if name == ORIGINAL else [check.sequences for check in checked]
                given = model, self._transcripts, probes, self._matcher, unseen, self._samples, seed
                observed.setdefault(name, []).append(self._runner.step(observe, *given))
                advance(1)

            ask(ORIGINAL, self._models.model.at(TUNED))
            ask(BASE_MODEL, self._models.model.at(BASE))
            self._models.unload()
            for arm, checkpoint in arms.items():
                ask(arm.name, self._experiment.load(checkpoint), arm.seed)
        return observed

    def side_effects(
        self, arms: Mapping[Arm, Checkpoint], checked: Sequence[Check], observed: Observed
    ) -> list[SideEffect]:
        """Each with an example."""
        losses = (
            np.mean([seed.losses for seed in observed[name]], axis=0)
            for name in (EVERYTHING, self._experiment.remedy.arm, WITHOUT_RANDOM)
        )
        found = find_side_effects(checked, *losses)
        return [effect.model_copy(update=self._example(arms, worst)) for effect, worst in found]

    def _example(self, arms: Mapping[Arm, Checkpoint], worst: Sequence[Check]) -> dict[str, str]:
        """Of the worst few prompts, that whose likeliest reply changed most."""
        if not (questions := [check.question for check in worst if check.question][:EXAMPLES_TRIED]):
            return {}
        checkpoints = {arm.name: checkpoint for arm, checkpoint in arms.items() if arm.seed == 0}
        before, after = (
            [reply.text for reply in generate_replies(self._experiment.load(checkpoints[name]), questions)]
            for name in (EVERYTHING, self._experiment.remedy.arm)
        )
        likeness = [SequenceMatcher(None, *pair).ratio() for pair in zip(before, after, strict=True)]
        row = int(np.argmin(likeness))
        return {
            "prompt": last_message(questions[row]),
            "reply_before": before[row],
            "reply_after": after[row],
        }
