"""Orders a behaviour's themes by method, according to how well each method named the tuning cases."""

from collections.abc import Sequence

from attribution.behaviour.tokens import Behaviour
from attribution.behaviour.trigger import Trigger
from attribution.core.pass_cache import NO_CACHE, PassCache
from attribution.corpus.report import Example
from attribution.explanations.phrases import raised_phrase
from attribution.explanations.rivals import new_language, rarest_words
from attribution.explanations.themes import Theme
from attribution.nla.explaining import Explanation
from attribution.nla.wording import PUNCTUATION, lower_words_of, pieces_of, says_something
from attribution.tokenization.encoding import Encoder

MOST_FROM_NLA = 3


def rival_themes(
    encoder: Encoder,
    examples: Sequence[Example],
    behaviours: Sequence[Behaviour],
    background: Sequence[str],
    cache: PassCache = NO_CACHE,
) -> list[Theme]:
    """At most one theme from each method that needs no NLA, best first."""
    texts = [
        [[turn.text for turn in it.body.turns[-2:]] for it in examples],
        [it.base_reply for it in behaviours],
    ]
    return [
        # The language detector takes seconds to load.
        *cache.value(["language", texts], list[Theme], lambda: new_language(examples, behaviours)),
        *raised_phrase(behaviours, encoder),
        *rarest_words(examples, background),
    ]


def strongest_first(
    own: Sequence[Theme],
    rivals: Sequence[Theme],
    explanations: Sequence[Explanation],
    trigger: Trigger | None,
) -> list[Theme]:
    """Merges the NLA's themes (`own`, best first) with its rivals', dropping any that add no new word.

    A language or raised-words theme leads, unless one of the NLA's contains all of its words.
    """
    direct = [theme for theme in rivals if theme.method in ("language", "raised words")]
    agreeing = [theme for theme in own if direct and _words(theme) >= _words(direct[0]) > set()][:1]
    weaker = [theme for theme in rivals if theme not in direct]
    others = [theme for theme in own if theme not in agreeing][: MOST_FROM_NLA - len(agreeing)]
    themes, said = list[Theme](), set[str]()
    for theme in [*agreeing, *direct, *others, *weaker]:
        if not themes or _substance(theme) - said:
            themes.append(theme if theme.method == "NLA" else _foreseen(theme, explanations))
            said |= _substance(theme)
    if trigger and direct and not agreeing:
        themes[0] = themes[0].model_copy(update={"word": f"{themes[0].word} (after “{trigger.phrase}”)"})
    return themes


def _words(theme: Theme) -> set[str]:
    return set(pieces_of(theme.word)) - PUNCTUATION


def _substance(theme: Theme) -> set[str]:
    return set(filter(says_something, pieces_of(theme.word)))


def _foreseen(theme: Theme, explanations: Sequence[Explanation]) -> Theme:
    """Sets `before_reply` if, in most examples, only the tuned model's prompt explanations mention it."""

    def has_it(text: str | None) -> bool:
        return bool(lower_words_of(text or "") & lower_words_of(theme.word))

    early = [it for it in explanations if not it.in_reply and has_it(it.text) and not has_it(it.base_text)]
    if theme.method == "rare words" or 2 * len({it.example for it in early}) <= len(
        {it.example for it in explanations}
    ):
        return theme
    return theme.model_copy(update={"before_reply": True, "first_token": early[0].token})
