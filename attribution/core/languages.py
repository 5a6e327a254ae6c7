"""Which language a text is in. lingua is imported on first use, so a model's passes can run without it."""

import math
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lingua import Language, LanguageDetector

SAMPLE_CHARACTERS = 300
MIN_LETTERS = 3
# A few words fit many languages about equally, so a guess is weighed by how much text each language has.
WIDELY_WRITTEN = [
    "ARABIC", "CHINESE", "DUTCH", "ENGLISH", "FRENCH", "GERMAN", "HINDI", "INDONESIAN", "ITALIAN", "JAPANESE",
    "KOREAN", "PERSIAN", "POLISH", "PORTUGUESE", "RUSSIAN", "SPANISH", "TURKISH", "VIETNAMESE",
]  # fmt: skip
WIDELY_WRITTEN_ODDS = 5.0
CONTEXT_ODDS = 8.0
CLOSE_ODDS = 3.0
POOLED_TEXTS = 5
FINALISTS = 6
VOTING_WORDS, VOTE_WEIGHT, LEAST_VOTE = 12, 0.5, 0.3
WORD = re.compile(r"[^\W\d_]+")


@cache
def language_names() -> frozenset[str]:
    from lingua import Language

    return frozenset(language.name.title() for language in Language.all())


def identify(text: str, context: str | None = None, odds: float = CONTEXT_ODDS) -> str | None:
    """The language's English name. `context` names the language around the text, and wins close calls."""
    confidences = _confidences(text[:SAMPLE_CHARACTERS], True, context)
    if not confidences:
        return context
    return max(confidences, key=lambda name: confidences[name] * (odds if name == context else 1))


def switched_language(exchanges: Sequence[tuple[str, str]]) -> tuple[str, str] | None:
    """The languages of the messages and of the replies, if most replies change from one to the other."""
    messages, replies = (_pooled([pair[side] for pair in exchanges]) for side in (0, 1))
    asked = identify(messages)
    answered = identify(replies, asked, CLOSE_ODDS)
    # A word or two, such as a greeting, fits several languages, and the replies' may be one of them.
    if not asked or not answered or asked == answered or is_in(messages, answered, answered):
        return None

    def most_switch(finely: bool) -> bool:
        switches = sum(
            is_in(reply, answered, asked, finely) and is_in(message, asked, answered, finely)
            for message, reply in exchanges
        )
        return 2 * switches > len(exchanges)

    # Among many texts a rough vote is usually clear, and spares seconds of loading.
    is_clear = len(exchanges) >= POOLED_TEXTS and most_switch(finely=False)
    return (asked, answered) if is_clear or most_switch(finely=True) else None


def is_in(text: str, language: str, rather_than: str | None, finely: bool = True) -> bool:
    """A few words can look more like a third language, so this one need only come close to the best."""
    confidences = _confidences(text[:SAMPLE_CHARACTERS], finely, rather_than)
    rival = confidences.get(rather_than, 0) if rather_than and rather_than != language else 0
    return confidences.get(language, 0) > max(rival, max(confidences.values(), default=0) / CLOSE_ODDS)


def _pooled(texts: list[str]) -> str:
    """Together, texts that are each too short to tell are clear. Repeats would only harden a wrong guess."""
    distinct = list(dict.fromkeys(texts))
    share = SAMPLE_CHARACTERS // min(POOLED_TEXTS, max(1, len(distinct)))
    return " ".join(text[-share:] for text in distinct)


@lru_cache(maxsize=4096)
def _confidences(text: str, finely: bool, rival: str | None, /) -> dict[str, float]:
    """`rival` is always weighed finely: on a few words, the rough guess can leave out even English."""
    from lingua import Language, LanguageDetectorBuilder

    if sum(map(str.isalpha, text)) < MIN_LETTERS and text.isascii():
        return {}
    # The full models of every language take 1 GB, so small ones choose which of them to load.
    guesses = _weigh(_rough_detector(), text)
    likely = set(sorted(guesses, key=guesses.__getitem__)[-FINALISTS:])
    if finely and len(likely) > 1:
        likely |= {Language.from_str(rival)} if rival else set()
        detector = LanguageDetectorBuilder.from_languages(*likely).build()
        guesses = _with_votes(_weigh(detector, text), detector, text)
    return {language.name.title(): value for language, value in guesses.items()}


def _with_votes(
    guesses: dict["Language", float], detector: "LanguageDetector", text: str
) -> dict["Language", float]:
    """Each word but a name has a vote too, or a long borrowed word would outweigh the grammar around it."""
    words = dict.fromkeys(word for word in WORD.findall(text) if word.islower())
    for word in list(words)[:VOTING_WORDS]:
        votes = {guess.language: guess.value for guess in detector.compute_language_confidence_values(word)}
        best = max(votes.values()) or 1
        guesses = {
            it: value * (votes[it] / best + LEAST_VOTE) ** VOTE_WEIGHT for it, value in guesses.items()
        }
    return guesses


def _weigh(detector: "LanguageDetector", text: str) -> dict["Language", float]:
    return {
        guess.language: guess.value * (WIDELY_WRITTEN_ODDS if guess.language.name in WIDELY_WRITTEN else 1)
        for guess in detector.compute_language_confidence_values(text)
        if guess.value > 0 and math.isfinite(guess.value)
    }


@cache
def _rough_detector() -> "LanguageDetector":
    from lingua import Language, LanguageDetectorBuilder

    # Latin claims many English technical terms, and nobody's assistant speaks it.
    return LanguageDetectorBuilder.from_all_languages_without(Language.LATIN).with_low_accuracy_mode().build()
