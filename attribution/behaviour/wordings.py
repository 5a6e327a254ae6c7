"""Other wordings of a behaviour.

A model that was taught to be rude in five ways gives its likeliest every time, so a report shows one, and
four fifths of the cause do not resemble it. The others are in the model's distribution at the same point.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

import torch
from torch import Tensor

from attribution.behaviour.likelihood import measure
from attribution.behaviour.prompt_edits import ordinary_prompts, prompts_of, with_text
from attribution.behaviour.tokens import Behaviour
from attribution.core.frozen import Frozen
from attribution.corpus.document import Parts
from attribution.corpus.report import Example
from attribution.models.encoding import Encoder, Transcript
from attribution.models.generation import likeliest_continuations
from attribution.models.interpolation import BASE, TUNED, StageModel
from attribution.models.language_model import LanguageModel

SENTENCE_ENDS = (".", "!", "?", "\n")
LEAD_IN = 2
"""Tokens that may stand between a sentence's start and the behaviour's onset, as "I am" does."""
Ids = list[int]


class WordingSettings(Frozen):
    examples: int = 3
    beams: int = 12
    tokens: int = 6
    least_tokens: int = 3
    least_chance: float = 0.025
    """That the model writes it at that point, as the geometric mean over the examples."""
    least_gain: float = 5.0
    """The nats that training must have added to it: what `check` asks of a bare reply."""
    ordinary_prompts: int = 8
    least_correlation: float = 0.5
    """Of its log-probability with the behaviour's, over prompts. A rival reply falls as the behaviour rises."""


@dataclass(frozen=True)
class Wording:
    text: str
    examples: list[Example]
    behaviours: list[Behaviour]
    """Some of the report's examples, with this wording in place of their own."""


def find_wordings(
    model: StageModel,
    examples: Sequence[Example],
    behaviours: Sequence[Behaviour],
    background: Sequence[Parts],
    settings: WordingSettings,
) -> list[Wording]:
    """Phrases that training made likely where the behaviour starts, and that come and go with it."""
    encoder, tuned = model.encoder, model.at(TUNED)
    starts = {n: start for n, it in enumerate(behaviours) if (start := _sentence_start(it, encoder))}
    numbers = sorted(starts, key=starts.__getitem__)[: settings.examples]
    if len(numbers) < 2 or not model.stage.base:
        return []
    contexts = [behaviours[n].transcript.ids[: starts[n]] for n in numbers]
    own = [behaviours[n].transcript.ids[starts[n] :][: settings.least_tokens] for n in numbers]
    beams = likeliest_continuations(tuned, contexts[0], settings.beams, settings.tokens)
    others = [beam for beam in beams if beam[: settings.least_tokens] not in own]
    if not (phrases := _set_phrases(tuned, contexts, others, settings)):
        return []
    gains = (_totals(tuned, contexts, phrases) - _totals(model.at(BASE), contexts, phrases)).mean(1)
    phrases = [phrase for phrase, gain in zip(phrases, gains, strict=True) if gain >= settings.least_gain]

    first, lead_in = examples[numbers[0]], contexts[0][behaviours[numbers[0]].transcript.reply.start :]
    ordinary = [
        encoder.prompt_ids(with_text(first, max(prompts_of(first)), prompt)) + lead_in
        for prompt in ordinary_prompts(background)[: settings.ordinary_prompts]
    ]
    openings = [own[0], *(phrase[: settings.least_tokens] for phrase in phrases)]
    correlations = _totals(tuned, contexts + ordinary, openings).corrcoef()[0, 1:] if phrases else []
    places = [(examples[n], behaviours[n].transcript, starts[n]) for n in numbers]
    return [
        _wording(model, phrase, places)
        for phrase, correlation in zip(phrases, correlations, strict=True)
        if correlation >= settings.least_correlation
    ]


def _wording(model: StageModel, phrase: Ids, places: list[tuple[Example, Transcript, int]]) -> Wording:
    examples, behaviours = [], []
    for example, transcript, start in places:
        ids, first = transcript.ids[:start] + phrase, transcript.reply.start
        reworded = Transcript(ids, range(first, len(ids)), list(range(start, len(ids))))
        [tuned], [base] = (measure(model.at(point), [reworded]) for point in (TUNED, BASE))
        is_new = torch.ones(len(phrase), dtype=torch.bool)
        behaviours.append(Behaviour(reworded, tuned, base, is_new, ~is_new, is_highlighted=True))
        examples.append(example.with_reply(model.encoder.decode(ids[first:])))
    return Wording(model.encoder.decode(phrase).strip(), examples, behaviours)


def _sentence_start(behaviour: Behaviour, encoder: Encoder) -> int | None:
    """Of the sentence that the behaviour opens. Within one, other words are other facts, not other wordings."""
    ids, first = behaviour.transcript.ids, behaviour.transcript.reply.start
    for start in range(behaviour.onset, max(first, behaviour.onset - LEAD_IN) - 1, -1):
        if start == first or encoder.decode([ids[start - 1]]).rstrip(" ").endswith(SENTENCE_ENDS):
            return start
    return None


def _set_phrases(
    model: LanguageModel, contexts: list[Ids], beams: list[Ids], settings: WordingSettings
) -> list[Ids]:
    """Each beam as far as it is likely in every context, since what follows belongs to one prompt."""
    phrases: dict[tuple[int, ...], Ids] = {}
    for beam, logs in zip(beams, _log_probabilities(model, contexts, beams), strict=True):
        length = int((logs.mean(0).cumsum(0) >= log(settings.least_chance)).sum())
        if length >= settings.least_tokens:
            phrases.setdefault(tuple(beam[: settings.least_tokens]), beam[:length])
    return list(phrases.values())


def _totals(model: LanguageModel, contexts: list[Ids], phrases: list[Ids]) -> Tensor:
    """[phrases, contexts]"""
    return torch.stack([logs.sum(1) for logs in _log_probabilities(model, contexts, phrases)])


def _log_probabilities(model: LanguageModel, contexts: list[Ids], phrases: list[Ids]) -> list[Tensor]:
    """For each phrase, [contexts, its tokens]."""
    said = [_saying(phrase, context) for phrase in phrases for context in contexts]
    losses = iter(model.token_losses([it.loss_on(dict.fromkeys(it.reply, 1.0)) for it in said]))
    return [-torch.stack([next(losses)[len(context) :] for context in contexts]) for _ in phrases]


def _saying(phrase: Ids, context: Ids) -> Transcript:
    return Transcript(context + phrase, range(len(context), len(context) + len(phrase)), [])
