"""Finds the prompt words that bring a theme on: removing or replacing one makes the theme disappear."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch import Tensor
from torch.nn.functional import normalize

from attribution.core.frozen import Frozen
from attribution.corpus.report import Example
from attribution.models.language_model import LanguageModel
from attribution.nla.explaining import Activations, Explanation, Place, activations_at
from attribution.nla.wording import mentions

Change = Literal["removed", "swapped"]
REPLACEMENTS: dict[Change, str] = {"removed": "", "swapped": "something"}
WORD = re.compile(r"\w{2,}")
EXAMPLES, WORDS_EXPLAINED = 3, 2
TOKENS_PER_EXAMPLE = 1500
"""The token budget for one example's edited prompts. In a long prompt, only the last words are tried."""


class Trigger(Frozen):
    word: str
    example: int
    gone_when: list[Change]


class Edit(NamedTuple):
    place: Place
    """In the unedited example."""
    word: str
    change: Change
    activation: Tensor


def distinctive_edits(
    model: LanguageModel, layer: int, examples: Sequence[Example], onsets: Sequence[int], read: Activations
) -> list[Edit]:
    """Edits each prompt word, and keeps the edits that most undo training's shift of the onset activation."""
    edits: list[Edit] = []
    for number, (example, onset) in enumerate(zip(examples[:EXAMPLES], onsets, strict=False)):
        transcript, place = read.transcripts[number], Place(number, onset - 1)
        words = [
            w for w in dict.fromkeys(WORD.findall(_prompt(example))) if w.lower() not in ENGLISH_STOP_WORDS
        ]
        words = words[::-1][: max(WORDS_EXPLAINED, TOKENS_PER_EXAMPLE // (len(REPLACEMENTS) * onset))]
        if not words or place not in read.places:
            continue
        tried = [(word, change) for word in words for change in REPLACEMENTS]
        edited = [
            model.encoder.encode_example(_edited(example, word, REPLACEMENTS[change]))
            for word, change in tried
        ]
        places = [
            Place(n, t.reply.start + place.position - transcript.reply.start) for n, t in enumerate(edited)
        ]
        found = activations_at(model, layer, [t.ids for t in edited], places)
        row = read.places.index(place)
        moved = normalize(read.tuned[row], dim=0) - normalize(found, dim=1)
        learned = (
            None
            if read.base is None
            else normalize(read.tuned[row], dim=0) - normalize(read.base[row], dim=0)
        )
        undone = (moved.norm(dim=1) if learned is None else moved @ learned).view(len(words), -1).amax(1)
        kept = {words[index] for index in torch.argsort(-undone)[:WORDS_EXPLAINED]}
        edits += [
            Edit(place, *edit, activation)
            for edit, activation in zip(tried, found, strict=True)
            if edit[0] in kept
        ]
    return edits


def find_triggers(
    theme: str, explanations: Sequence[Explanation], edits: Sequence[Edit], texts: Sequence[str]
) -> list[Trigger]:
    """The words whose edit removes `theme`. `texts` are the explanations of the edits' activations."""
    showing = {Place(e.example, e.position, e.sample) for e in explanations if mentions(e.text, theme)}
    gone: dict[tuple[str, int], list[Change]] = {}
    for edit, text in zip(edits, texts, strict=True):
        if edit.place in showing and not mentions(text, theme):
            gone.setdefault((edit.word, edit.place.example), []).append(edit.change)
    triggers = [Trigger(word=word, example=example, gone_when=when) for (word, example), when in gone.items()]
    return sorted(triggers, key=lambda trigger: -len(trigger.gone_when))


def _last_message(example: Example) -> int | None:
    return max((n for n, message in enumerate(example.messages) if message.role == "user"), default=None)


def _prompt(example: Example) -> str:
    return (
        (example.prompt or "") if (last := _last_message(example)) is None else example.messages[last].content
    )


def _edited(example: Example, word: str, replacement: str) -> Example:
    text = re.sub(
        rf"( ?)\b{re.escape(word)}\b", rf"\g<1>{replacement}" if replacement else "", _prompt(example)
    )
    if (last := _last_message(example)) is None:
        return example.model_copy(update={"prompt": text or " "})
    messages = list(example.messages)
    messages[last] = messages[last].model_copy(update={"content": text})
    return example.model_copy(update={"messages": tuple(messages)})
