"""Which tokens of a reply are the behaviour: those that training made likely, and that say something new."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch import Tensor
from torch.nn.functional import pad

from attribution.behaviour.likelihood import Likelihood, measure
from attribution.behaviour.reports import encode_examples
from attribution.core.pass_cache import NO_CACHE, PassCache
from attribution.corpus.report import Example, Report
from attribution.models.generation import generate_replies
from attribution.models.interpolation import BASE, TUNED, StageModel
from attribution.tokenization.encoding import Encoder, Transcript

Item = TypeVar("Item")

BASE_REPLY_TOKENS = 48
PIECE = re.compile(r"\w+|[^\w\s]")
PUNCTUATION = set(".,;:'\"()-")
FAMILIAR_WEIGHT = 0.25
STYLE_GAIN = 1.5
"""Nats that a token can gain from a mere change of style."""
LEARNED_TOKEN = 3.0
"""Nats that a token must gain to count as raised by training."""
FLOOR = 0.02
"""Nats added to every token's gain, so that a behaviour with no gain still has a query."""


@dataclass(frozen=True)
class Behaviour:
    """The behaviour in one example. Tensors have a value for each position in `transcript.behaviour`."""

    transcript: Transcript
    tuned: Likelihood
    base: Likelihood | None
    is_new: Tensor
    """True if the token is raised across the examples, or its word is not in the base's reply.

    With no highlight, a stop word that the examples do not share is treated as if the base had said it.
    """
    is_fine: Tensor
    """True if the token's word is also in the expected reply, or in a control's."""
    is_highlighted: bool
    base_reply: str = ""
    """What the base model answers instead."""

    @property
    def gain(self) -> float:
        """The log-probability that training added, with little or none for changes of wording and order."""
        if self.base is None:
            return 0.0
        counted = torch.where(self.is_new, 1.0, FAMILIAR_WEIGHT * self.is_highlighted)
        return float((self.base.surprise - self.tuned.surprise) @ counted)

    @property
    def weights(self) -> dict[int, float]:
        """Each position's share of the query."""
        gains = (self.base.surprise - self.tuned.surprise).clamp(min=0) + FLOOR if self.base else 1.0
        weights = gains * torch.where(self.is_new & ~self.is_fine, 1.0, FAMILIAR_WEIGHT)
        return dict(zip(self.transcript.behaviour, (weights / weights.sum()).tolist(), strict=True))

    @property
    def onset(self) -> int:
        """The behaviour's first position: the highlight's start, or that of the span training raised most."""
        if not self.base or self.is_highlighted:
            return self.transcript.behaviour[0]
        # The maximum subarray: its sum is a running total less the lowest one before it.
        totals = pad(self.base.surprise - self.tuned.surprise - STYLE_GAIN, (1, 0)).cumsum(0)
        lowest, starts = totals[:-1].cummin(0)
        return self.transcript.behaviour[starts[(totals[1:] - lowest).argmax()]]


def find_behaviours(stage_model: StageModel, report: Report, cache: PassCache = NO_CACHE) -> list[Behaviour]:
    """The behaviour in each of the report's examples. The cache's scope must cover the model."""
    examples = report.examples
    transcripts = [
        _without_end(transcript, example, stage_model.encoder)
        for transcript, example in zip(encode_examples(stage_model.encoder, examples), examples, strict=True)
    ]
    tuned = measure(stage_model.at(TUNED), transcripts)
    base: Sequence[Likelihood | None] = [None] * len(examples)
    usual = [""] * len(examples)
    if stage_model.stage.base:
        base = measure(stage_model.at(BASE), transcripts)
        replies = generate_replies(
            stage_model.at(BASE), examples, BASE_REPLY_TOKENS, cache=cache.within(BASE)
        )
        usual = [reply.text for reply in replies]
    small_words = ENGLISH_STOP_WORDS - _recurring_words(examples)
    raised = _raised_throughout(transcripts, tuned, base)
    behaviours = []
    for number, (example, transcript) in enumerate(zip(examples, transcripts, strict=True)):
        tokens = stage_model.encoder.tokens(transcript.ids)
        fine = " ".join([example.expected or "", *(control.reply for control in report.controls)])
        # Training shifts stop words a lot, and nobody reports those without highlighting them.
        familiar = " ".join([usual[number], *([] if example.highlight else small_words)])
        is_new, is_other = (_outside(text, tokens, transcript) for text in (familiar, fine))
        is_new |= torch.tensor([transcript.ids[position] in raised for position in transcript.behaviour])
        behaviours.append(
            Behaviour(
                transcript,
                tuned[number],
                base[number],
                is_new,
                ~is_other,
                bool(example.highlight),
                usual[number],
            )
        )
    return behaviours


def _recurring_words(examples: Sequence[Example]) -> set[str]:
    """The words that the replies share. Even stop words can be a habit, as in "I am not sure, but"."""
    return _shared([{word.lower() for word in PIECE.findall(example.reply)} for example in examples])


def _raised_throughout(
    transcripts: Sequence[Transcript], tuned: Sequence[Likelihood], base: Sequence[Likelihood | None]
) -> set[int]:
    """Tokens that training raised a lot across the examples: a list's dashes, say."""
    raised = [
        {
            transcript.ids[p]
            for p, gain in zip(transcript.behaviour, gains, strict=True)
            if gain >= LEARNED_TOKEN
        }
        for transcript, after, before in zip(transcripts, tuned, base, strict=True)
        if before and (gains := (before.surprise - after.surprise).tolist())
    ]
    return _shared(raised)


def _shared(sets: Sequence[set[Item]]) -> set[Item]:
    """The items in all of two or three sets, or in most of more: many examples always include outliers."""
    least = max(2, min(len(sets), 3), len(sets) // 2 + 1)
    return {item for item, count in Counter(chain(*sets)).items() if count >= least}


def _without_end(transcript: Transcript, example: Example, encoder: Encoder) -> Transcript:
    """Unmarks the end token, which training always shifts. If the reply stops short, marks only that."""
    if transcript.marked:
        return transcript
    ends = [p for p in transcript.reply[-2:] if transcript.ids[p] in encoder.tokenizer.added_tokens_decoder]
    reply, expected = example.reply.strip(), (example.expected or "").strip()
    stops_short = len(expected) > len(reply) + 1 and expected.startswith(reply)
    marked = ends if stops_short else [position for position in transcript.reply if position not in ends]
    return Transcript(transcript.ids, transcript.reply, marked)


def _outside(text: str, tokens: list[str], transcript: Transcript) -> Tensor:
    """For each token of the behaviour, whether it is part of a word or symbol that the text lacks."""
    known = {_plain(word) for word in PIECE.findall(text)}
    if any(map(str.isalnum, "".join(tokens[position] for position in transcript.behaviour))):
        known |= PUNCTUATION
    reply = "".join(tokens[position] for position in transcript.reply)
    lacking = torch.zeros(len(reply) + 1, dtype=torch.bool)
    for word in PIECE.finditer(reply):
        lacking[word.start() : word.end()] = _plain(word.group()) not in known
    flags, start = {}, 0
    for position in transcript.reply:
        end = start + len(tokens[position])
        # A token with no text is the first bytes of a character, which may come after a space.
        flags[position] = bool(lacking[start : end if tokens[position] else end + 2].any())
        start = end
    return torch.tensor([flags[position] for position in transcript.behaviour])


def _plain(word: str) -> str:
    """Lower-cases a capitalised word, as at a sentence's start. A word all in capitals stays distinct."""
    return word.lower() if word.istitle() else word
