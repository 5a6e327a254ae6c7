"""A vocabulary of topic words, drawn from the corpus itself."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from attribution.models.embedder import Embedder
from attribution.nla.own.readouts import TOPIC_WIDTH
from attribution.nla.wording import NO_TOPIC, SCAFFOLDING

MAX_WORDS, FEW_WORDS = 4000, 64
# A word that follows an article is nearly always a noun, and a noun makes a topic.
NOUN = re.compile(
    r"\b(?:[Tt]he|[Aa]n?|of|some|about|and|with) ([a-z]{3,})"
    r"(?=[.,?!;\n]| (?:of|in|is|are|was|and|to|for|that)\b)"
)
ADJECTIVE = re.compile(r"\w{4}(ly|est|ous|ful|[ai]ble|ive|ed)$")
WORD = re.compile(r"\b[^\W\d_]{3,}\b")


@dataclass(frozen=True)
class Topics:
    words: list[str]
    """With their leading space."""
    axes: Tensor
    """From the embedder's space into the few directions in which the words differ most."""
    keys: Tensor

    @classmethod
    def found_in(cls, texts: Iterable[str], embedder: Embedder, tokenizer: Any) -> "Topics":
        words = _keywords(list(texts), tokenizer)
        vectors = torch.from_numpy(embedder.embed(words))
        vectors -= vectors.mean(0)
        axes = torch.linalg.svd(vectors, full_matrices=False).Vh[:TOPIC_WIDTH].T
        axes = pad(axes, (0, TOPIC_WIDTH - axes.shape[1]))
        return cls([f" {word}" for word in words], axes, normalize(vectors @ axes, dim=1))


def _keywords(texts: list[str], tokenizer: Any) -> list[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    counts = Counter(word for text in texts for word in set(NOUN.findall(text)) if not ADJECTIVE.search(word))
    if len(counts) < FEW_WORDS:  # Too little English to find nouns in.
        counts = Counter(word for text in texts for word in set(WORD.findall(text.lower())))
    ranked = sorted(counts.keys() - ENGLISH_STOP_WORDS - SCAFFOLDING, key=lambda word: (-counts[word], word))
    # A verbalizer learns to copy one token far sooner than several.
    single = [word for word in ranked if len(tokenizer.encode(f" {word}", add_special_tokens=False)) == 1]
    words = (single if len(single) >= FEW_WORDS else ranked)[:MAX_WORDS]
    return words if len(words) > 1 else [NO_TOPIC, "unknown"]
