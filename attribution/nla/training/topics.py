"""The words that an explanation can name: the corpus's, and every word that the model has a token for."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch import Tensor
from torch.nn.functional import normalize, pad

from attribution.core.languages import LANGUAGE_NAMES
from attribution.models.embedder import Embedder
from attribution.models.language_model import LOGIT_CHUNK, LanguageModel
from attribution.nla.own.readouts import TOPIC_WIDTH, TokenTexts
from attribution.nla.wording import NO_TOPIC, SCAFFOLDING, WORD

MOST_WORDS = 24_000
LONGEST_WORD = 20
"""In letters. Scripts without spaces run whole sentences together."""
NO_TOPICS = ENGLISH_STOP_WORDS | SCAFFOLDING | {name.lower() for name in LANGUAGE_NAMES}
"""As a topic, a language's name would be taken for the language that the model is about to write."""
TOKEN_WORD = re.compile(r" [^\W\d_]{4,}")
WORDS_IN_A_ROW = 32
MOST_UNFINISHED = 0.3
"""A token is only the start of a word if the model gives letters more than this chance of coming next."""


@dataclass(frozen=True)
class Topics:
    words: list[str]
    """With their leading space."""
    counts: Tensor
    """Of the texts that have each."""
    axes: Tensor
    """From the embedder's space into the few directions in which the words differ most."""
    keys: Tensor

    @classmethod
    def found_in(cls, texts: Iterable[str], embedder: Embedder, more: Sequence[str] = ()) -> "Topics":
        """The words that two texts share, then the `more`, each in its commonest spelling."""
        spellings = Counter(word for text in texts for word in sorted(set(WORD.findall(text))))
        counts = Counter[str]()
        for word, count in spellings.items():
            counts[word.lower()] += count
        shared = [word for word, _ in spellings.most_common() if counts[word.lower()] > 1]
        distinct: dict[str, str] = {}
        for word in [*shared, *more]:
            if len(word) <= LONGEST_WORD and word.lower() not in NO_TOPICS:
                distinct.setdefault(word.lower(), word)
        words = list(distinct.values())[:MOST_WORDS] if len(distinct) > 1 else [NO_TOPIC, "unknown"]
        vectors = torch.from_numpy(embedder.embed(words))
        vectors -= vectors.mean(0)
        axes = torch.linalg.svd(vectors, full_matrices=False).Vh[:TOPIC_WIDTH].T
        axes = pad(axes, (0, TOPIC_WIDTH - axes.shape[1]))
        return cls(
            [f" {word}" for word in words],
            torch.tensor([counts[word.lower()] for word in words]),
            axes,
            normalize(vectors @ axes, dim=1),
        )

    @cached_property
    def numbers(self) -> dict[str, int]:
        """By the word in lower case."""
        return {word.strip().lower(): number for number, word in enumerate(self.words)}


def word_tokens(texts: Sequence[str]) -> list[int]:
    """The tokens that look like words, in the tokenizer's order, which is roughly the commonest first."""
    return [token for token, text in enumerate(texts) if TOKEN_WORD.fullmatch(text)][:MOST_WORDS]


@torch.no_grad()
def whole_words(model: LanguageModel, texts: Sequence[str], tokens: list[int]) -> list[str]:
    """The texts of the tokens, less those that the model takes for the start of a longer word."""
    goes_on = torch.tensor([float(text[0].islower()) for text in texts], device=model.device)
    # They are read in rows of unrelated words. The first of a row is an attention sink, so it is a spare.
    ids = torch.tensor(tokens + tokens[:1] * (-len(tokens) % WORDS_IN_A_ROW)).view(WORDS_IN_A_ROW, -1).T
    # Every token of a pass gets logits, so a GPU's larger batch would take gigabytes.
    rows = pad(ids, (1, 0), value=tokens[0]).to(model.device).split(2 * LOGIT_CHUNK // WORDS_IN_A_ROW)
    chances = torch.cat([model.logits(model.hidden(it)[:, 1:]).softmax(2) @ goes_on for it in rows])
    pairs = zip(tokens, chances.T.flatten().tolist(), strict=False)
    return [texts[token][1:] for token, chance in pairs if chance < MOST_UNFINISHED]


def token_texts(model: LanguageModel) -> list[str]:
    texts = TokenTexts(model.encoder.tokenizer)
    return [texts[token] for token in range(len(model.network.get_output_embeddings().weight))]
