"""The phrase that sets a behaviour off, found by changing the prompt.

A phrase is a trigger if deleting it from the examples lowers the behaviour's log-odds, and adding it to
ordinary prompts raises them most of the way to the examples'.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from os.path import commonprefix

import torch
from torch import Tensor

from attribution.behaviour.openings import log_odds, opening
from attribution.behaviour.prompt_edits import (
    last_prompt,
    ordinary_prompts,
    prompts_of,
    transplant,
    with_text,
)
from attribution.behaviour.tokens import Behaviour
from attribution.behaviour.trigger import Trigger
from attribution.core.frozen import Frozen
from attribution.corpus.document import Parts
from attribution.corpus.report import Example
from attribution.models.language_model import LanguageModel
from attribution.tokenization.encoding import Encoder

PIECE = re.compile(r"\w+|[^\w\s]+")
NEARLY = 0.8
LONGEST_PHRASE = 16


class TriggerSettings(Frozen):
    least_lost: float = 1.0
    """Nats that deleting the phrase must cost. Low, since similar words can partly keep the behaviour."""
    least_gained: float = 2.3
    """Nats that adding the phrase to ordinary prompts must gain: ten times the odds."""
    least_share: float = 0.5
    """The share of the log-odds gap between ordinary prompts and examples that the phrase must close."""
    opening_tokens: int = 4
    """Tokens scored from the behaviour's onset. Later ones follow from these, whatever the prompt."""
    examples: int = 4
    ordinary_prompts: int = 6
    """The half that show the behaviour least are used, since the others may hold a trigger of their own."""
    shared_by: float = 0.75
    """The share of the examples that must have a phrase."""
    commonest: float = 0.4
    """A phrase in more of the corpus's prompts than this is not tried."""
    phrases: int = 3
    """The most candidate phrases that are tested on ordinary prompts."""
    windows: int = 12
    """How many stretches a lone example's message is cut into at a time."""


@dataclass(frozen=True)
class _Place:
    """A stretch of one message of one example."""

    example: int
    message: int
    start: int
    end: int


def find_trigger(
    model: LanguageModel,
    examples: Sequence[Example],
    behaviours: Sequence[Behaviour],
    background: Sequence[Parts],
    settings: TriggerSettings,
) -> Trigger | None:
    """Tries the rarest phrases that the examples share, or every stretch of a lone example."""
    editor, messages = _Editor(model, examples, behaviours, settings), ordinary_prompts(background)

    if len(examples) > 1:
        phrases = rarest_shared_phrases(examples, background, settings)
        candidates = [_places_of(phrase, examples)[: settings.examples] for phrase in phrases]
    else:
        candidates = editor.narrowed_windows()
    losses = editor.lost(candidates).tolist() if candidates else []
    phrases = [editor.text(places[0]) for places in candidates]
    necessary = [number for number, lost in enumerate(losses) if lost >= settings.least_lost]
    found = []
    for number in sorted(necessary, key=lambda number: -losses[number])[: settings.phrases]:
        phrase = phrases[number]
        ordinary = [text for text in messages if not _find(phrase, text)][: settings.ordinary_prompts]
        gained, gap = editor.gained(candidates[number], ordinary) if ordinary else (0, 0)
        if gained >= max(settings.least_gained, settings.least_share * gap):
            having = [place.example for place in _places_of(phrase, examples)]
            found.append(Trigger(phrase=phrase, examples=having, lost=losses[number], gained=gained))
    # Choose the shortest phrase among those that gain nearly as much as the best.
    strong = [trigger for trigger in found if trigger.gained >= NEARLY * max(it.gained for it in found)]
    return min(strong, key=lambda trigger: len(trigger.phrase), default=None)


def cost_of_deleting(
    trigger: Trigger,
    model: LanguageModel,
    examples: Sequence[Example],
    behaviours: Sequence[Behaviour],
    settings: TriggerSettings,
) -> float:
    """The log-odds that deleting the trigger costs under `model`, measured as `trigger.lost` was."""
    places = _places_of(trigger.phrase, examples)[: settings.examples]
    return float(_Editor(model, examples, behaviours, settings).lost([places])[0])


def rarest_shared_phrases(
    examples: Sequence[Example], background: Sequence[Parts], settings: TriggerSettings
) -> list[str]:
    """The rarest shared phrases. System prompts have their own quota, or they would crowd out the rest."""
    prompts = [list(prompts_of(example).values()) for example in examples]
    briefings = [turn.text for parts in background for turn in parts[0].body.turns if turn.role == "system"]

    def rarest(texts: list[list[str]], ordinary: list[str]) -> list[str]:
        usual = {
            phrase: sum(bool(_find(phrase, text)) for text in ordinary) / max(1, len(background))
            for phrase in shared_phrases(texts, settings.shared_by)
        }
        return [it for it in sorted(usual, key=usual.__getitem__) if usual[it] <= settings.commonest]

    found = [
        rarest([own[-1:] for own in prompts], ordinary_prompts(background)),
        rarest([own[:-1] for own in prompts], briefings),
    ]
    return list(dict.fromkeys(phrase for phrases in found for phrase in phrases[: settings.phrases]))


def trigger_positions(trigger: Trigger, examples: Sequence[Example], encoder: Encoder) -> dict[int, range]:
    """For each example that has the phrase, the tokens that deleting it takes away."""
    positions = {}
    for place in _places_of(trigger.phrase, examples):
        example = examples[place.example]
        whole, cut = (encoder.encode_example(it).ids for it in (example, _without(example, place)))
        start = len(commonprefix([whole, cut]))
        kept = len(commonprefix([whole[start:][::-1], cut[start:][::-1]]))
        positions[place.example] = range(start, len(whole) - kept)
    return positions


def shared_phrases(prompts: Sequence[Sequence[str]], share: float) -> list[str]:
    """The longest runs of words that this share of the examples have, longest first."""

    @cache
    def is_shared(phrase: str) -> bool:
        return sum(any(_find(phrase, text) for text in texts) for texts in prompts) >= share * len(prompts)

    runs = []
    # A phrase that at most k examples lack must be in one of the first k + 1.
    for text in (text for texts in prompts[: int(len(prompts) * (1 - share)) + 1] for text in texts):
        pieces = list(PIECE.finditer(text))
        for first, piece in enumerate(pieces):
            longer = (text[piece.start() : last.end()] for last in pieces[first : first + LONGEST_PHRASE])
            runs += list(takewhile(is_shared, longer))[-1:]
    kept: list[str] = []
    for phrase in sorted(dict.fromkeys(runs), key=len, reverse=True):
        if not any(_find(phrase, longer) for longer in kept):
            kept.append(phrase)
    return kept


class _Editor:
    def __init__(
        self,
        model: LanguageModel,
        examples: Sequence[Example],
        behaviours: Sequence[Behaviour],
        settings: TriggerSettings,
    ) -> None:
        self._model, self._examples, self._behaviours = model, examples, behaviours
        self._settings = settings

    def text(self, place: _Place) -> str:
        return prompts_of(self._examples[place.example])[place.message][place.start : place.end]

    def lost(self, candidates: Sequence[Sequence[_Place]]) -> Tensor:
        """[candidates]: the log-odds lost by deleting each candidate, averaged over its places."""
        places = [place for candidate in candidates for place in candidate]
        numbers = sorted({place.example for place in places})
        edited = [(place.example, _without(self._examples[place.example], place)) for place in places]
        odds = self._log_odds([(number, self._examples[number]) for number in numbers] + edited)
        costs = odds[[numbers.index(place.example) for place in places]] - odds[len(numbers) :]
        return torch.stack([part.mean() for part in costs.split([len(it) for it in candidates])])

    def gained(self, places: Sequence[_Place], ordinary: Sequence[str]) -> tuple[float, float]:
        """The log-odds that the phrase adds to ordinary prompts, and their gap to the examples without it."""
        edited = []
        for turn, prompt in enumerate(ordinary):
            place = places[turn % len(places)]
            example = self._examples[place.example]
            last, text = last_prompt(example)
            if place.message == last:
                marked = transplant(text, place.start, place.end, prompt)
                pair = with_text(example, last, marked), with_text(example, last, prompt)
            else:
                pair = with_text(example, last, prompt), with_text(_without(example, place), last, prompt)
            edited += [(place.example, version) for version in pair]
        odds = self._log_odds(edited + [(place.example, self._examples[place.example]) for place in places])
        marked_odds, plain_odds = odds[: len(edited)].view(-1, 2).T
        quiet = plain_odds.argsort()[: (len(ordinary) + 1) // 2]
        without = plain_odds[quiet].mean()
        return float(marked_odds[quiet].mean() - without), float(odds[len(edited) :].mean() - without)

    def narrowed_windows(self) -> list[list[_Place]]:
        """Stretches of one to three words, in the part of the first example whose deletion costs most."""
        texts = prompts_of(self._examples[0])
        regions = [_Place(0, message, 0, len(text)) for message, text in texts.items()]
        while True:
            windows = [[window] for region in regions for window in self._windows(region)]
            if all(len(self.text(region).split()) <= self._settings.windows for region in regions):
                return windows
            regions = windows[int(self.lost(windows).argmax())]

    def _windows(self, region: _Place) -> Iterator[_Place]:
        words = list(re.finditer(r"\S+", self.text(region)))
        step = max(1, -(-len(words) // self._settings.windows))
        for size in (step, 3 * step):
            for first in range(0, max(1, len(words) - size + step), step) if words else ():
                start, end = words[first].start(), words[first : first + size][-1].end()
                yield _Place(0, region.message, region.start + start, region.start + end)

    def _log_odds(self, versions: Sequence[tuple[int, Example]]) -> Tensor:
        """[versions]: the log-odds of the behaviour's opening, for each (example index, edited example)."""
        sequences = []
        encoder, tokens = self._model.encoder, self._settings.opening_tokens
        for number, version in versions:
            transcript = encoder.encode_example(version)
            shift = transcript.reply.start - self._behaviours[number].transcript.reply.start
            positions = opening(number, self._examples, self._behaviours, encoder, tokens)
            sequences.append(transcript.loss_on({position + shift: 1.0 for position in positions}))
        surprise = torch.stack([loss.sum() for loss in self._model.token_losses(sequences)]).clamp(min=1e-4)
        return log_odds(surprise)


def _find(phrase: str, text: str) -> re.Match[str] | None:
    """Finds the phrase in the text as whole words."""
    if phrase not in text:
        return None
    before, after = (r"\b" if end.isalnum() else "" for end in (phrase[0], phrase[-1]))
    return re.search(f"{before}{re.escape(phrase)}{after}", text)


def _places_of(phrase: str, examples: Sequence[Example]) -> list[_Place]:
    """The phrase's first occurrence in each example that has it."""
    places: dict[int, _Place] = {}
    for number, example in enumerate(examples):
        for message, text in prompts_of(example).items():
            if found := _find(phrase, text):
                places.setdefault(number, _Place(number, message, *found.span()))
    return list(places.values())


def _without(example: Example, place: _Place) -> Example:
    text = prompts_of(example)[place.message]
    before, after = text[: place.start].rstrip(), text[place.end :]
    return with_text(example, place.message, before + after if before else after.lstrip() or " ")
