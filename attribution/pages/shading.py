"""Documents' text, cut into pieces that are shaded by their share of the gradient score."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from statistics import fmean
from typing import Any

import numpy as np

from attribution.core.visible_text import make_visible

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[^\W{UNSPACED}]+|\S")
"""In scripts without spaces, and in punctuation, each character stands alone."""
SPEAKER = re.compile(r"^(?:system|user|assistant|tool):", re.MULTILINE)
FAINTEST, MAX_SHADED_WORDS = 0.05, 60
SHADED_CHARACTERS = 200_000

Pieces = list[str | tuple[str, float]]
"""Plain text, or a word with a shade from -1 to 1. Together they are the whole text."""


class Shading:
    """Tokens are scored in the leading documents only. In the others, a word takes its mean shade there."""

    def __init__(self, token_scores: Sequence[Mapping[str, Any]], texts: Mapping[str, str]) -> None:
        """`texts` has each candidate's, by id."""
        tokens, shades = defaultdict(list), defaultdict(list)
        for row in token_scores:
            tokens[row["doc_id"]].append((row["token"], row["score"]))
        self.measured = {doc_id: _word_scores(texts[doc_id], scored) for doc_id, scored in tokens.items()}
        for doc_id, scores in self.measured.items():
            for word, score in zip(_words(texts[doc_id]), scores, strict=True):
                shades[word[0].lower()].append(score)
        self._usual = {word: fmean(scores) for word, scores in shades.items()}

    def pieces(self, doc_id: str, text: str) -> Pieces:
        words = _words(text)
        scores = self.measured.get(doc_id) or [self._usual.get(word[0].lower(), 0.0) for word in words]
        clear = [n for n, score in enumerate(scores) if abs(score) >= FAINTEST]
        pieces: Pieces = []
        done = 0
        for n in sorted(sorted(clear, key=lambda n: -abs(scores[n]))[:MAX_SHADED_WORDS]):
            pieces += [make_visible(text[done : words[n].start()])]
            pieces += [(make_visible(words[n][0]), round(scores[n], 2))]
            done = words[n].end()
        return [*pieces, make_visible(text[done:])]


def _words(text: str) -> list[re.Match[str]]:
    """Without the speakers' labels, which are ours."""
    return list(WORD.finditer(SPEAKER.sub(lambda label: " " * len(label[0]), text[:SHADED_CHARACTERS])))


def _word_scores(text: str, tokens: list[tuple[str, float]]) -> list[float]:
    """Each word's, as a share of the strongest. The tokens spell some of the text, in a template."""
    rendered = "".join(token for token, _ in tokens)
    by_character = np.zeros(len(rendered) + 1)
    for (token, score), end in zip(tokens, accumulate(len(token) for token, _ in tokens), strict=True):
        # A piece of a character has no text: the next token shows it. A space belongs to no word.
        start = end - len(token.lstrip() or token)
        by_character[start : max(end, start + 1)] += score / max(1, end - start)
    theirs, ours = list(WORD.finditer(rendered)), _words(text)
    scores = [0.0] * len(ours)
    matcher = SequenceMatcher(None, [word[0] for word in theirs], [word[0] for word in ours])
    for first, place, size in matcher.get_matching_blocks():
        for offset, word in enumerate(theirs[first : first + size]):
            scores[place + offset] = float(by_character[word.start() : word.end()].sum())
    peak = max(map(abs, scores), default=0) or 1
    return [score / peak for score in scores]
