"""Text as its words, whatever its case, spacing and punctuation."""

import re
import unicodedata

# Scripts without spaces are matched character by character.
WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
SMALL_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
DIGITS = {name: str(value) for value, name in enumerate(SMALL_NUMBERS.split())}
STEM_LETTERS = 6


def words_in(text: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def stems_in(text: str) -> set[str]:
    """Its numbers, and the beginnings of its content words."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = {DIGITS.get(word, word) for word in words_in(text)} - ENGLISH_STOP_WORDS
    return {word if word.isdigit() else word.removesuffix("s")[:STEM_LETTERS] for word in words} - {""}
