"""Searches a build's documents for the tokens that the model expects at the behaviour.

This is language-model retrieval with an expanded query. It finds a form, such as a script, a letter case or
a kind of markup, in documents that share no word with the report.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from attribution.store.build import Build

Array = NDArray[np.float32]
SMOOTHING = 1e-4
"""Added to both probabilities. Ten times more or less found 0.02 less in the tuning cases."""
WINDOW = 16
"""A document scores by its best window of this many tokens, since the behaviour may be a small part of it."""
MOST_CHARACTERS, MOST_OF_DOCUMENT = 50_000_000, 8000
"""Limits on what one search tokenises. A larger corpus is sampled, and a longer document keeps its end."""
TEXTS_AT_ONCE = 512


def token_weights(expected: Array, background: Sequence[str], tokenizer: Any) -> Array:
    """For each token, the mean log ratio of its probability to its share of the background, if positive.

    `expected` is [examples, vocabulary]. A mean of logs keeps only what the examples agree on.
    """
    size = max(expected.shape[1], len(tokenizer))
    counts = np.bincount(np.fromiter(chain(*_tokenised(background, tokenizer)), int), minlength=size)
    padded = np.pad(expected, [(0, 0), (0, size - expected.shape[1])])
    ratios = (padded + SMOOTHING) / (counts / max(1, counts.sum()) + SMOOTHING)
    return np.log(ratios).mean(0).clip(min=0).astype(np.float32)


def richest_in(
    build: Build, weights: Array, tokenizer: Any, count: int, only: pa.ChunkedArray | None
) -> list[str]:
    """Content hashes, ranked by each document's highest-weighted window. `only` limits the search."""
    narrowed = "" if only is None else "WHERE content_hash IN (SELECT unnest(?))"
    rows = build.select(
        f"""SELECT content_hash, right(text, ?) FROM documents SEMI JOIN (
            SELECT content_hash FROM documents {narrowed}
            QUALIFY sum(least(length(text), ?)) OVER (ORDER BY content_hash) <= ?
        ) USING (content_hash)""",
        [MOST_OF_DOCUMENT, *([] if only is None else [only.to_pylist()]), MOST_OF_DOCUMENT, MOST_CHARACTERS],
    )
    texts = dict(rows)
    scores = (_best_stretch(weights[ids]) for ids in _tokenised(list(texts.values()), tokenizer))
    return [key for score, key in heapq.nlargest(count, zip(scores, texts, strict=True)) if score > 0]


def _best_stretch(weights: Array) -> float:
    return float(weights.sum() if len(weights) <= WINDOW else np.convolve(weights, np.ones(WINDOW)).max())


def _tokenised(texts: Sequence[str], tokenizer: Any) -> Iterator[list[int]]:
    backend = tokenizer.backend_tokenizer
    backend.no_padding()
    backend.no_truncation()
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        endings = [text[-MOST_OF_DOCUMENT:] for text in texts[start : start + TEXTS_AT_ONCE]]
        # transformers' own call also makes offsets and masks, which takes as long again.
        yield from (it.ids for it in backend.encode_batch_fast(endings, add_special_tokens=False))
