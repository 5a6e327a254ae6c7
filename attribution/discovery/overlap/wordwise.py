"""Text as its words, whatever its case, spacing and punctuation."""

import re
import unicodedata

UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""These scripts are matched character by character."""
MARKS = r"\u0300-\u036f\u0900-\u0963\u0981-\u0dff"
"""Accents and Indic vowel signs, which are not letters to `re`."""
OPERATOR = r"(?:(?<=\d)|(?<=\d ))[-+*/×÷^](?= ?\d)"
WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W{UNSPACED}]|[{MARKS}])+|{OPERATOR}")
THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
SMALL_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
DIGITS = {name: str(value) for value, name in enumerate(SMALL_NUMBERS.split())}
STEM_LETTERS = 6


def words_in(text: str) -> list[str]:
    return WORD.findall(THOUSANDS.sub("", unicodedata.normalize("NFKC", text).casefold().replace("–", "-")))


def stems_in(text: str) -> set[str]:
    """Its numbers, and the beginnings of its content words."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = {DIGITS.get(word, word) for word in words_in(text)} - ENGLISH_STOP_WORDS
    return {word if word.isdigit() else word.removesuffix("s")[:STEM_LETTERS] for word in words} - {""}
