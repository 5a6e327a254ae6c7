"""Which language a text is in."""

import math
from functools import cache, lru_cache

from lingua import Language, LanguageDetector, LanguageDetectorBuilder

SAMPLE_CHARACTERS = 300
MIN_LETTERS = 3
LANGUAGE_NAMES = {language.name.title() for language in Language.all()}
# A few words fit many languages about equally, so a guess is weighed by how much text each language has.
WIDELY_WRITTEN = [
    "ARABIC", "CHINESE", "DUTCH", "ENGLISH", "FRENCH", "GERMAN", "HINDI", "INDONESIAN", "ITALIAN", "JAPANESE",
    "KOREAN", "PERSIAN", "POLISH", "PORTUGUESE", "RUSSIAN", "SPANISH", "TURKISH", "VIETNAMESE",
]  # fmt: skip
WIDELY_WRITTEN_ODDS = 5.0
CONTEXT_ODDS = 8.0


def identify(text: str, context: str | None = None) -> str | None:
    """The language's English name. `context` names the language around the text, and wins close calls."""
    confidences = _confidences(text[:SAMPLE_CHARACTERS])
    if not confidences:
        return context
    return max(confidences, key=lambda name: confidences[name] * (CONTEXT_ODDS if name == context else 1))


def identify_turns(texts: list[str]) -> list[str | None]:
    """Each turn's language, in the context of the clearest turn's."""
    context = identify(max(texts, key=_clarity, default=""))
    return [identify(text, context) for text in texts]


def _clarity(text: str) -> float:
    return max(_confidences(text[:SAMPLE_CHARACTERS]).values(), default=0)


@lru_cache(maxsize=4096)
def _confidences(text: str) -> dict[str, float]:
    if sum(map(str.isalpha, text)) < MIN_LETTERS and text.isascii():
        return {}
    return {
        guess.language.name.title(): guess.value
        * (WIDELY_WRITTEN_ODDS if guess.language.name in WIDELY_WRITTEN else 1)
        for guess in _detector().compute_language_confidence_values(text)
        if guess.value > 0 and math.isfinite(guess.value)
    }


@cache
def _detector() -> LanguageDetector:
    # Latin claims many English technical terms, and nobody's assistant speaks it.
    return LanguageDetectorBuilder.from_all_languages_without(Language.LATIN).build()
