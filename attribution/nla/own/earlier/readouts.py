"""Linear read-outs of an activation, one for each field of a description."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from attribution.models.language_model import LanguageModel
from attribution.nla.own.earlier.soft_tokens import TEMPERATURE, Jitter, SoftTokens, no_jitter
from attribution.nla.own.earlier.template import Description
from attribution.nla.own.earlier.word_classes import BYTES, act_of, class_of

LABELLED_FIELDS = ["tone", "language", "kind", "setting", "act"]
"""Each has a vocabulary in the card, and the topics' comes after theirs."""
NO_ACT = ""
"""Most tokens begin no speech act, and what the model is about to do then follows from its next token."""
TOPIC_WIDTH = 128
TOPIC_SHARPNESS = 40.0
CANDIDATES = 4
NEXT_TOKEN_WEIGHT = 0.5


class Guesses(NamedTuple):
    """For each activation, the likeliest words of one field, best first."""

    words: list[list[str]]
    logits: Tensor

    @classmethod
    def best(cls, logits: Tensor, vocabulary: Any, jitter: Jitter) -> "Guesses":
        top = logits.float().topk(min(CANDIDATES, logits.shape[1]))
        values, order = jitter(top.values).sort(descending=True)
        return cls(
            [[vocabulary[index] for index in row] for row in top.indices.gather(1, order).tolist()], values
        )

    def first(self) -> "Guesses":
        return Guesses([row[:1] for row in self.words], self.logits[:, :1])

    def second(self) -> "Guesses":
        return Guesses([row[1:2] for row in self.words], self.logits[:, 1:2])


class TokenTexts(dict[int, str]):
    """Tokens as they can stand between quotes on one line."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer, self._size = tokenizer, len(tokenizer)
        # Decoded after another token, since some tokenizers drop a leading space.
        self._lead = tokenizer.encode("a", add_special_tokens=False)

    def __missing__(self, token: int) -> str:
        ids = [*self._lead, token] if token < self._size else self._lead
        text = self._tokenizer.decode(ids)[len(self._tokenizer.decode(self._lead)) :]
        self[token] = text.replace("\n", "\\n").replace("\ufffd", BYTES) or BYTES
        return self[token]


class Readouts(SoftTokens):
    topic_keys: Tensor
    token_bias: Tensor
    token_languages: Tensor
    """How much likelier each language is, given that this token comes next."""

    def __init__(self, model: LanguageModel, vocabularies: Sequence[list[str]]) -> None:
        super().__init__(model)
        *self.labels, self.topics = vocabularies
        width, table = len(self.mean), model.network.get_input_embeddings().weight
        self.classifiers = nn.ModuleList(nn.Linear(width, len(words)) for words in self.labels)
        self.topic = nn.Linear(width, TOPIC_WIDTH)
        self.token = nn.Linear(width, table.shape[1])
        self.lens = nn.Linear(width, width)
        self.register_buffer("topic_keys", torch.zeros(len(self.topics), TOPIC_WIDTH))
        self.register_buffer("token_bias", torch.full([len(table)], -1e4))  # Unless fitted, never read.
        languages = self.labels[LABELLED_FIELDS.index("language")]
        self.register_buffer("token_languages", torch.ones(len(table), len(languages)))
        self.to(model.device)

    @torch.no_grad()
    def describe(self, activations: Tensor, jitter: Jitter = no_jitter) -> list[Description]:
        """What the read-outs would write by themselves."""
        guesses = self._guess(self.standardise(activations), jitter)
        return [
            Description._make(words[0] for words in row)
            for row in zip(*(g.words for g in guesses), strict=True)
        ]

    def fields(self, standardised: Tensor, jitter: Jitter) -> list[Tensor]:
        soft = []
        for words, logits in self._guess(standardised, jitter):
            embeddings = self.embed([word for row in words for word in row]).unflatten(0, logits.shape)
            soft.append(((logits / TEMPERATURE).softmax(1)[..., None] * embeddings).sum(1))
        return soft

    def _guess(self, standardised: Tensor, jitter: Jitter = no_jitter) -> list[Guesses]:
        table = self.model.network.get_input_embeddings().weight
        predicted = self.model.logits(self.lens(standardised).to(table))
        upcoming = Guesses.best(predicted, self._texts, jitter)
        read = self.token(standardised).to(table) @ table.T + self.token_bias
        token = Guesses.best(read, self._texts, no_jitter).first()
        token_class = Guesses([[f" {class_of(text)}"] for [text] in token.words], token.logits)

        scores = [classifier(standardised) for classifier in self.classifiers]
        # Talk of a language is not the same as being about to write it, and the next token tells them apart.
        evidence = (predicted[:, : len(table)].softmax(1) @ self.token_languages).clamp(min=1e-9).log()
        scores[LABELLED_FIELDS.index("language")] += NEXT_TOKEN_WEIGHT * evidence
        *manner, speech = (Guesses.best(*field, jitter) for field in zip(scores, self.labels, strict=True))
        topics = [
            Guesses.best(TOPIC_SHARPNESS * closeness, self.topics, jitter)
            for closeness in two_topics(self.topic(standardised), self.topic_keys)
        ]
        acts = [
            [f" {act_of(tokens[0])}" if act == NO_ACT else act for act in row]
            for row, tokens in zip(speech.words, upcoming.words, strict=True)
        ]
        intention = [Guesses(acts, speech.logits), upcoming.first(), upcoming.second()]
        return [*manner, *topics, token_class, token, *intention]

    @cached_property
    def _texts(self) -> TokenTexts:
        return TokenTexts(self.model.encoder.tokenizer)


def two_topics(meanings: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Each key's closeness to a meaning, and to what the closest key leaves out. Keys are unit vectors."""
    meanings = normalize(meanings.float(), dim=1)
    closeness = meanings @ keys.T
    best = closeness.max(1)
    rest = normalize(meanings - best.values[:, None] * keys[best.indices], dim=1) @ keys.T
    return closeness, (rest + closeness / 2).scatter(1, best.indices[:, None], -1.0)
