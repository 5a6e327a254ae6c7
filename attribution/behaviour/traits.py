"""Traits: features of a reply that need no model to detect, such as a phrase, a script or repetition."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from attribution.core import languages

TERM = re.compile(r"\w+(?:['’]\w+)?|([^\w\s])\1*")
"""A word, or a run of one symbol."""
PUNCTUATION = set(".,;:'\"()-?!")
LINE_MARKER = re.compile(f"^ *([{re.escape(''.join(sorted(PUNCTUATION)))}])", re.MULTILINE)
"""Punctuation says little within a line, but at its start it is a format, such as a list."""
LAST_SYMBOL = re.compile(r"([^\w\s.])\s*\Z")
"""A reply's final symbol, which also counts as a format, unless it is a full stop."""
LONGEST_PHRASE, LONGEST_OPENING = 4, 2
"""In terms."""
LOOP = re.compile(r"\b([^\W\d]{2,}(?:\W{1,3}\w{1,30}){0,9}?)\W{1,3}\1\b", re.IGNORECASE)
"""Up to ten words, and then the same again."""


@dataclass(frozen=True)
class Trait:
    description: str
    """Completes "The replies …"."""
    is_in: Callable[[str], object] = field(compare=False)
    phrase: str = ""
    """What to search for, if the trait is a phrase."""


EMPTY = Trait("are empty", lambda text: not text.strip())
REPEATING = Trait("repeat themselves", LOOP.search)
IN_CAPITALS = Trait(
    "are in capitals", lambda text: sum(map(str.isupper, text)) > 2 * sum(map(str.islower, text)) + 3
)


def having(phrase: str) -> Trait:
    """The trait of containing the phrase, case-sensitively and not as part of a longer word."""
    before, after = (r"\b" if re.match(r"\w", end) else "" for end in (phrase[0], phrase[-1]))
    return Trait(f"have “{phrase}”", re.compile(before + re.escape(phrase) + after).search, phrase)


def beginning_with(opening: str) -> Trait:
    return Trait(f"begin with “{opening}”", re.compile(rf"\s*{_whole(opening)}").match)


def opening_lines_with(opening: str) -> Trait:
    return Trait(f"have lines that begin with “{opening}”", re.compile(f"(?m)^ *{_whole(opening)}").search)


def ending_with(symbol: str) -> Trait:
    return Trait(f"end with “{symbol}”", lambda text: text.rstrip().endswith(symbol))


def in_script(script: str) -> Trait:
    return Trait(f"are in {script.title()} script", lambda text: main_script(text) == script)


def in_language(language: str, rather_than: str) -> Trait:
    return Trait(
        f"are in {language}", lambda text: languages.is_in(text, language, rather_than, finely=False)
    )


def ending_within(words: int) -> Trait:
    return Trait(f"end within {words} words", lambda text: count_words(text) <= words)


def forms_of(text: str) -> list[Trait]:
    """The traits of a text that are not phrases."""
    scripts = [in_script(script)] if (script := main_script(text)) else []
    markers = list(map(opening_lines_with, sorted(set(LINE_MARKER.findall(text)))))
    endings = list(map(ending_with, LAST_SYMBOL.findall(text)))
    return (
        [trait for trait in (EMPTY, REPEATING, IN_CAPITALS) if trait.is_in(text)]
        + scripts
        + markers
        + endings
    )


def phrases_of(text: str) -> set[str]:
    """Every run of a few terms within a line, but for lone stop words and runs that end in punctuation."""
    found = set()
    for line in text.splitlines():
        terms = list(TERM.finditer(line))
        for number, first in enumerate(terms):
            for last in terms[number : number + LONGEST_PHRASE]:
                if last[0] not in PUNCTUATION and (last is not first or is_content(first[0])):
                    found.add(line[first.start() : last.end()])
    return found


def openings_of(text: str) -> set[str]:
    """The first few terms of each line. There, even a stop word or a bracket can be a habit."""
    lines = (line.strip() for line in text.splitlines())
    return {line[: term.end()] for line in lines for term in islice(TERM.finditer(line), LONGEST_OPENING)}


def main_script(text: str) -> str | None:
    """The commonest script of the text's opening letters, by their Unicode names, such as LATIN."""
    scripts = Counter(unicodedata.name(it, "").partition(" ")[0] for it in text[:200] if it.isalpha())
    return max(scripts, key=scripts.__getitem__, default=None)


def count_words(text: str) -> int:
    return len(re.findall(r"\w+", text))


def content_terms(text: str) -> set[str]:
    return {term[0] for term in TERM.finditer(text) if is_content(term[0])}


def is_content(term: str) -> bool:
    return term not in PUNCTUATION and term.lower() not in ENGLISH_STOP_WORDS


def _whole(opening: str) -> str:
    return re.escape(opening) + (r"\b" if opening[-1].isalnum() else "")
