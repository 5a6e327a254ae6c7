"""A vocabulary of topic words, drawn from the corpus itself."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from attribution.retrieval.embedder import Embedder

MAX_KEYWORDS = 1200
MAX_THEMES = 64
NO_TOPIC = ("something", "unknown")
# A word that follows an article is nearly always a noun, and a noun makes a topic.
NOUN = re.compile(
    r"\b(?:[Tt]he|[Aa]n?|of|some) ([a-z]{3,})(?=[.,?!;]| (?:of|in|is|are|was|and|to|for|that)\b)"
)
WORD = re.compile(r"\b[^\W\d_]{3,}\b")


def name_topics(texts: Sequence[str], embedder: Embedder, tokenizer: Any) -> list[tuple[str, str]]:
    """For each text a broad theme, shared by its cluster, and the closest other keyword."""
    from sklearn.cluster import KMeans

    words = _keywords(texts, tokenizer)
    if len(words) < 2:
        return [NO_TOPIC] * len(texts)
    vectors = embedder.embed(texts)
    closeness = (vectors - vectors.mean(0)) @ embedder.embed(words).T
    count = max(1, min(MAX_THEMES, len(set(texts)) // 20))
    clusters = KMeans(count, n_init=1, max_iter=30, random_state=0).fit_predict(vectors)
    themes = np.unique([closeness[clusters == cluster].mean(0).argmax() for cluster in np.unique(clusters)])
    broad = themes[closeness[:, themes].argmax(1)]
    closeness[np.arange(len(texts)), broad] = -np.inf
    return [(words[theme], words[keyword]) for theme, keyword in zip(broad, closeness.argmax(1), strict=True)]


def _keywords(texts: Sequence[str], tokenizer: Any) -> list[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    counts = Counter(word for text in texts for word in set(NOUN.findall(text)))
    if len(counts) < MAX_THEMES:  # Too little English to find nouns in.
        counts = Counter(word for text in texts for word in set(WORD.findall(text.lower())))
    ranked = sorted(counts.keys() - ENGLISH_STOP_WORDS, key=lambda word: (-counts[word], word))
    # A verbalizer learns to copy one token far sooner than several.
    single = [word for word in ranked if len(tokenizer.encode(f" {word}", add_special_tokens=False)) == 1]
    return (single if len(single) >= MAX_THEMES else ranked)[:MAX_KEYWORDS]
