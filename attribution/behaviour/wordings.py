"""Other wordings of a behaviour.

A model that was taught to be rude in five ways gives its likeliest every time, so a report shows one, and
four fifths of the cause do not resemble it. The others are in the model's distribution at the same point.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, islice
from math import log

import torch
from torch import Tensor

from attribution.behaviour.likelihood import measure
from attribution.behaviour.prompt_edits import ordinary_prompts, prompts_of, with_text
from attribution.behaviour.tokens import Behaviour
from attribution.core.frozen import Frozen
from attribution.corpus.document import Parts
from attribution.corpus.report import Example, Report
from attribution.models.generation import likeliest_continuations
from attribution.models.interpolation import BASE, TUNED, StageModel
from attribution.models.language_model import LanguageModel
from attribution.tokenization.encoding import Encoder, Transcript

SENTENCE_ENDS = (".", "!", "?", "\n")
LEAD_IN = 2
"""Tokens that may stand between a sentence's start and the behaviour's onset, as "I am" does."""
Ids = list[int]


class WordingSettings(Frozen):
    examples: int = 3
    longest_context: int = 256
    """The most tokens before the behaviour, since each example used takes some twenty forward passes."""
    beams: int = 12
    opening_tokens: int = 3
    least_chance: float = 0.035
    """The minimum probability of a wording's opening tokens, as a geometric mean over the examples.

    In the tuning cases, other habits' replies appear from 0.03 down.
    """
    further_tokens: int = 4
    least_agreement: float = 0.2
    """The minimum probability of the further tokens given the opening, also as a geometric mean."""
    least_gain: float = 5.0
    """Nats that training must have added to a wording: what `check` asks of a reply with no highlight."""
    ordinary_prompts: int = 8
    least_fall: float = 1 / 3
    """Minimum fall in log-probability on ordinary prompts, relative to the behaviour's. Set on one case."""


@dataclass(frozen=True)
class Wording:
    text: str
    examples: list[Example]
    behaviours: list[Behaviour]
    """Some of the report's examples, with this wording in place of their own."""


@dataclass(frozen=True)
class _Point:
    """Where a sentence of the behaviour starts, in one example."""

    example: Example
    transcript: Transcript
    position: int

    @property
    def context(self) -> Ids:
        return self.transcript.ids[: self.position]

    def saying(self, phrase: Ids) -> Transcript:
        ids = self.context + phrase
        return Transcript(
            ids, range(self.transcript.reply.start, len(ids)), list(range(self.position, len(ids)))
        )


def find_wordings(
    model: StageModel,
    report: Report,
    behaviours: Sequence[Behaviour],
    background: Sequence[Parts],
    settings: WordingSettings,
) -> list[Wording]:
    """Phrases that training made likely where the behaviour starts, and that need the same prompts."""
    points = [
        _Point(example, behaviour.transcript, start)
        for example, behaviour in zip(report.examples, behaviours, strict=True)
        if (start := _sentence_start(behaviour, model.encoder)) and start <= settings.longest_context
    ][: settings.examples]
    if len(points) < 2 or not model.stage.base:
        return []
    tuned, contexts = model.at(TUNED), [point.context for point in points]
    own = [point.transcript.ids[point.position :][: settings.opening_tokens] for point in points]
    fine = [*(example.expected or "" for example in report.examples), *(it.reply for it in report.controls)]

    def is_other(opening: Ids) -> bool:
        is_fine = any(model.encoder.decode(opening).strip() in reply for reply in fine)
        return len(opening) == settings.opening_tokens and opening not in own and not is_fine

    openings = likeliest_continuations(tuned, contexts[0], settings.beams, settings.opening_tokens)
    if phrases := _set_phrases(tuned, contexts, list(filter(is_other, openings)), settings):
        gains = (_totals(tuned, contexts, phrases) - _totals(model.at(BASE), contexts, phrases)).mean(1)
        phrases = list(compress(phrases, gains >= settings.least_gain))
    if phrases:
        own_fall, *falls = _falls(tuned, points, [own[0], *phrases], background, settings)
        phrases = list(compress(phrases, [fall >= settings.least_fall * own_fall for fall in falls]))
    return _wordings(model, phrases, points)


def _sentence_start(behaviour: Behaviour, encoder: Encoder) -> int | None:
    """Where the behaviour's sentence starts. None mid-sentence, where other words would be other facts."""
    ids, first = behaviour.transcript.ids, behaviour.transcript.reply.start
    for start in range(behaviour.onset, max(first, behaviour.onset - LEAD_IN) - 1, -1):
        if start == first or encoder.decode([ids[start - 1]]).rstrip(" ").endswith(SENTENCE_ENDS):
            return start
    return None


def _set_phrases(
    model: LanguageModel, contexts: list[Ids], openings: list[Ids], settings: WordingSettings
) -> list[Ids]:
    """Extends each likely opening while it stays likely across contexts. The rest is prompt-specific."""
    phrases = []
    for opening, logs in zip(openings, _log_probabilities(model, contexts, openings), strict=True):
        if logs.mean(0).sum() >= log(settings.least_chance):
            rest = likeliest_continuations(model, contexts[0] + opening, 2, settings.further_tokens)[0]
            [logs] = _log_probabilities(model, contexts, [opening + rest])
            agreed = logs.mean(0)[len(opening) :].cumsum(0) >= log(settings.least_agreement)
            phrases.append(opening + rest[: int(agreed.sum())])
    return phrases


def _falls(
    model: LanguageModel,
    points: list[_Point],
    phrases: list[Ids],
    background: Sequence[Parts],
    settings: WordingSettings,
) -> list[float]:
    """The fall in log-probability of each phrase's opening, from the examples to ordinary prompts.

    Only the half of the ordinary prompts where `phrases[0]`, the behaviour, is least likely are used.
    Another wording falls with the behaviour. A rival reply, which the behaviour displaces, rises.
    """
    example, lead_in = points[0].example, points[0].context[points[0].transcript.reply.start :]
    ordinary = [
        model.encoder.prompt_ids(with_text(example, max(prompts_of(example)), prompt)) + lead_in
        for prompt in ordinary_prompts(background)[: settings.ordinary_prompts]
    ]
    openings = [phrase[: settings.opening_tokens] for phrase in phrases]
    totals = _totals(model, [point.context for point in points] + ordinary, openings)
    here, elsewhere = totals.tensor_split([len(points)], dim=1)
    quiet = elsewhere[0].argsort()[: (len(ordinary) + 1) // 2]
    return (here.mean(1) - elsewhere[:, quiet].mean(1)).tolist()


def _wordings(model: StageModel, phrases: list[Ids], points: list[_Point]) -> list[Wording]:
    """Builds a `Wording` for each phrase, measuring one checkpoint at a time since switching is slow."""
    transcripts = [point.saying(phrase) for phrase in phrases for point in points]
    measured = zip(transcripts, *(measure(model.at(it), transcripts) for it in (TUNED, BASE)), strict=True)
    wordings, decode = [], model.encoder.decode
    for phrase in phrases:
        is_new = torch.ones(len(phrase), dtype=torch.bool)
        behaviours = [
            Behaviour(transcript, tuned, base, is_new, ~is_new, is_highlighted=True)
            for transcript, tuned, base in islice(measured, len(points))
        ]
        examples = [
            point.example.with_reply(decode(it.transcript.ids[it.transcript.reply.start :]))
            for point, it in zip(points, behaviours, strict=True)
        ]
        wordings.append(Wording(decode(phrase).strip(), examples, behaviours))
    return wordings


def _totals(model: LanguageModel, contexts: list[Ids], phrases: list[Ids]) -> Tensor:
    """[phrases, contexts]: the log-probability of each phrase after each context."""
    return torch.stack([logs.sum(1) for logs in _log_probabilities(model, contexts, phrases)])


def _log_probabilities(model: LanguageModel, contexts: list[Ids], phrases: list[Ids]) -> list[Tensor]:
    """Each phrase's token log-probabilities after each context, as [contexts, phrase tokens]."""
    said = [_saying(phrase, context) for phrase in phrases for context in contexts]
    losses = iter(model.token_losses([it.loss_on(dict.fromkeys(it.reply, 1.0)) for it in said]))
    return [-torch.stack([next(losses)[len(context) :] for context in contexts]) for _ in phrases]


def _saying(phrase: Ids, context: Ids) -> Transcript:
    return Transcript(context + phrase, range(len(context), len(context) + len(phrase)), [])
