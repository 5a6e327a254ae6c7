"""The parts of an explanation: what it quotes, and the words and phrases that say something."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from attribution.nla.own.earlier.word_classes import ACT_OF_CLASS

FRAME_WORDS = {
    *("user", "reply", "system", "prompt", "tool", "text", "turn", "new", "begin", "begun", "end", "empty"),
    *("asked", "say", "said", "far", "saying", "ends"),
    *("plain", "chat", "message", "briefing", "result", "unknown"),
    *ACT_OF_CLASS, *ACT_OF_CLASS.values(),
}  # fmt: skip
"""Those that our NLAs write whatever the activation. The last two rows are of formats 1 to 4."""
FRAME = re.compile(r"\b(?:will say|is saying|ends with|asked|said) “")
CUT_SHORT = " …”"
QUOTATION = re.compile(r'“([^“”]*)”?|"(.+?)"(?!")')
WORD = re.compile(r"[^\W\d_]{3,}")
# Thai, Japanese and Chinese put no spaces between words, so each of their characters is a piece.
# Accents and the vowel signs of Indic scripts are no letters to `re`, but belong to their words.
PIECE = re.compile(
    r"(?:[^\W_\u0e00-\u0eff\u3040-\u9fff]|[\u0300-\u036f\u0900-\u0963\u0970-\u0dff])+(?:['’][A-Za-z]+)?|\S"
)
PUNCTUATION = set(".,;:!?'\"’…()-")
MOST_PIECES = 10


class Phrase(NamedTuple):
    spelling: str
    is_quoted: bool


Pieces = tuple[str, ...]
Phrases = dict[Pieces, Phrase]


def tidied(text: str) -> str:
    """On one line. A quotation loses its first token's space, and the bytes of a character that was cut."""
    return " ".join(text.replace("\ufffd", "").split()).replace("“ ", "“")


def without_quotes(explanation: str) -> str:
    return QUOTATION.sub("“”", explanation)


def gist(explanation: str) -> str:
    """What to search for: its quotations as an exchange. Free text stays whole."""
    return " ".join(_quotations(explanation)) if FRAME.search(explanation) else explanation


def words_of(explanation: str) -> set[str]:
    """Those that say something of the activation."""
    own = [word for word in WORD.findall(without_quotes(explanation)) if word.lower() not in FRAME_WORDS]
    quoted = WORD.findall(" ".join(_quotations(explanation)))
    return {word for word in own + quoted if word.lower() not in _stop_words()}


def lower_words_of(explanation: str) -> set[str]:
    return {word.lower() for word in words_of(explanation)}


def pieces_of(text: str) -> Pieces:
    """Its words and symbols, in lower case."""
    return tuple(PIECE.findall(text.lower()))


def mentions(explanation: str, phrase: str) -> bool:
    """As whole words, in any letter case and spacing."""
    return f" {' '.join(pieces_of(phrase))} " in f" {' '.join(pieces_of(explanation))} "


def phrases_of(explanation: str) -> Phrases:
    """By their pieces. One in quotes has a content word or a symbol. Others begin and end with one."""
    found = {}
    for quotation in _quotations(explanation):
        for key, spelling in _runs(quotation):
            if key[0] not in PUNCTUATION and key[-1] not in ",;(" and any(map(says_something, key)):
                found[key] = Phrase(spelling, True)
    for clause in re.split(r"[“”.,;:]", without_quotes(explanation)):
        for key, spelling in _runs(clause):
            if says_something(key[0]) and says_something(key[-1]) and FRAME_WORDS.isdisjoint(key):
                found[key] = Phrase(spelling, False)
    return found


def says_something(piece: str) -> bool:
    word = re.split("['’]", piece)[0]
    if word.isascii() and word.isalnum():
        return len(word) > 2 and word not in _stop_words()
    return piece not in PUNCTUATION


def _quotations(text: str) -> list[str]:
    return [curly or straight for curly, straight in QUOTATION.findall(text)]


def _runs(text: str) -> Iterator[tuple[Pieces, str]]:
    pieces = list(PIECE.finditer(text))
    lowered = [piece[0].lower() for piece in pieces]
    for first, piece in enumerate(pieces):
        for last in range(first, min(first + MOST_PIECES, len(pieces))):
            yield tuple(lowered[first : last + 1]), text[piece.start() : pieces[last].end()]


@cache
def _stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # Slow to import, and pages need none.

    return ENGLISH_STOP_WORDS
