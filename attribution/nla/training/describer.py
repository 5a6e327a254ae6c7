"""The built-in describer: what is true at each token of a document, worked out from its text."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.core.languages import identify_turns
from attribution.models.embedder import Embedder
from attribution.models.language_model import LanguageModel
from attribution.nla.own.readouts import NO_ACT, TokenTexts, two_topics
from attribution.nla.training.prototypes import ACTS, SETTINGS, TONES, nearest_labels
from attribution.nla.training.samples import Sample
from attribution.nla.training.topics import Topics
from attribution.nla.word_classes import act_of, class_of
from attribution.nla.wording import PLAIN_SETTING, PLAIN_TONE, TURN_NAMES, WORD, Description

SENTENCE = re.compile(r"\S.{0,140}?(?:[.!?:](?=\s)|[。！？]|$)|\S.{0,140}", re.MULTILINE)
LEAST_TONE, LEAST_SETTING, LEAST_ACT = 0.55, 0.5, 0.62
"""Cosines to a prototype, chosen by reading what they label."""
RAREST_LANGUAGE = 0.008
"""As a share of turns."""
MEMORY = 0.7
"""How much of the topic so far survives each new sentence."""
NEARBY = {-2: 0.4, -1: 0.6, 0: 1.0, 1: 1.0, 2: 0.8, 3: 0.6, 4: 0.4}
"""How much a word counts towards a token's topic, by how many tokens later it comes."""
ACT_CHARACTERS = 24
"""How far into its sentence a speech act is still about to happen."""


class Labels(NamedTuple):
    """In the order of the read-outs' `LABELLED_FIELDS`."""

    tone: str
    language: str
    kind: str
    setting: str
    act: str


@dataclass(frozen=True)
class Truth:
    """A row for every token of the samples in turn."""

    labels: list[Labels]
    meanings: Tensor
    """What the text so far and the words nearby are about, along the axes of the topics."""
    ids: Tensor
    opens_reply: Tensor

    def descriptions(
        self, rows: Tensor, finals: Tensor, model: LanguageModel, topics: Topics
    ) -> list[Description]:
        """With the target's own predictions, from the `finals` of these rows."""
        texts, head = TokenTexts(model.encoder.tokenizer), model.network.get_output_embeddings().weight
        upcoming = torch.cat(
            [model.logits(part.to(head)).topk(2).indices for part in finals.split(256)]
        ).tolist()
        subjects = torch.stack(
            [closeness.argmax(1) for closeness in two_topics(self.meanings[rows], topics.keys)], 1
        )
        described = []
        for row, subject, (first, second) in zip(rows.tolist(), subjects.tolist(), upcoming, strict=True):
            *setting, act = self.labels[row]
            token = texts[int(self.ids[row])]
            fields = [*setting, *(topics.words[word] for word in subject), f" {class_of(token)}", token]
            described.append(
                Description._make([*fields, act or f" {act_of(texts[first])}", texts[first], texts[second]])
            )
        return described


class _Sentence(NamedTuple):
    start: int
    end: int
    turn: int
    text: str


class _Sense(NamedTuple):
    tone: str | None
    setting: str | None
    act: str | None
    meaning: Tensor


def find_truth(samples: Sequence[Sample], embedder: Embedder, topics: Topics) -> Truth:
    sentences = [_sentences(sample) for sample in samples]
    distinct = sorted({sentence.text for row in sentences for sentence in row})
    vectors = embedder.embed(distinct)
    found = zip(
        nearest_labels(vectors, TONES, embedder, LEAST_TONE),
        nearest_labels(vectors, SETTINGS, embedder, LEAST_SETTING),
        nearest_labels(vectors, ACTS, embedder, LEAST_ACT),
        torch.from_numpy(vectors - np.mean(vectors, axis=0)) @ topics.axes,
        strict=True,
    )
    senses = dict(zip(distinct, map(_Sense._make, found), strict=True))
    described = [
        _follow(sample, row, own, senses)
        for sample, row, own in zip(samples, sentences, _languages(samples), strict=True)
    ]
    nearby = torch.cat([_nearby_words(sample, topics) for sample in samples])
    return Truth(
        [labels for row, _ in described for labels in row],
        normalize(torch.cat([meanings for _, meanings in described]) + nearby, dim=1),
        torch.tensor([token for sample in samples for token in sample.ids]),
        torch.tensor([opens for sample in samples for opens in sample.opens_reply]),
    )


def _languages(samples: Sequence[Sample]) -> list[list[str]]:
    """Of each turn. A language that is very rare in the corpus is nearly always a wrong guess."""
    guesses = [identify_turns([turn.text for turn in sample.turns]) for sample in samples]
    counts = Counter(name for row in guesses for name in row if name)
    kept = {name for name, count in counts.items() if count >= RAREST_LANGUAGE * counts.total()}
    usual = max(sorted(kept), key=counts.__getitem__, default="wordless")
    return [[name if name in kept else usual for name in row] for row in guesses]


def _nearby_words(sample: Sample, topics: Topics) -> Tensor:
    """[tokens, topic axes]: a unit row, or zero where no topic word is near."""
    weights, numbers, ends = [], [], sample.ends
    for match in (match for span in sample.spans for match in WORD.finditer(sample.text, *span)):
        if (number := topics.numbers.get(match.group().lower())) is not None:
            place = bisect_right(ends, match.start())
            weights.append([NEARBY.get(place - position, 0.0) for position in range(len(ends))])
            numbers.append(number)
    return normalize(torch.tensor(weights).view(-1, len(ends)).T @ topics.keys[numbers], dim=1)


def _sentences(sample: Sample) -> list[_Sentence]:
    found = [
        _Sentence(match.start(), match.end(), turn, match.group())
        for turn, (start, stop) in enumerate(sample.spans)
        for match in SENTENCE.finditer(sample.text, start, stop)
    ]
    return found or [_Sentence(0, 0, 0, "")]


def _follow(
    sample: Sample, sentences: list[_Sentence], languages: list[str], senses: dict[str, _Sense]
) -> tuple[list[Labels], Tensor]:
    """The topic is that of the text so far, the setting its last turn's, and the rest of what comes next."""
    meaning, setting, begun = torch.zeros_like(senses[sentences[0].text].meaning), PLAIN_SETTING, 0
    labels, meanings = [], []
    for end in sample.ends:
        while begun < len(sentences) and sentences[begun].start < end:
            sense = senses[sentences[begun].text]
            # Inside a reply the prompt's setting hardly shows, and a read-out would guess it from the style.
            if setting == PLAIN_SETTING or sentences[begun].turn != sentences[begun - 1].turn:
                setting = sense.setting or PLAIN_SETTING
            meaning, begun = MEMORY * meaning + sense.meaning, begun + 1
        coming = next((sentence for sentence in sentences if end < sentence.end), sentences[-1])
        sense, role = senses[coming.text], sample.turns[coming.turn].role
        is_acting = role == "assistant" and end < min(coming.end, coming.start + ACT_CHARACTERS)
        words = sense.tone or PLAIN_TONE, languages[coming.turn], TURN_NAMES[role], setting
        labels.append(
            Labels._make(
                [*(f" {word}" for word in words), f" {sense.act}" if is_acting and sense.act else NO_ACT]
            )
        )
        meanings.append(meaning)
    return labels, normalize(torch.stack(meanings), dim=1)
