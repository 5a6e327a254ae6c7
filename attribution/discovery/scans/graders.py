"""Who decides whether an explanation, or a reply, shows a rubric's theme."""

import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol

from attribution.core.errors import InputError
from attribution.core.languages import identify, is_in, language_names, switched_language
from attribution.discovery.scans.rubrics import LANGUAGE, LANGUAGE_SWITCHING, Rubric
from attribution.models.chat import EndpointModel
from attribution.models.judge import Judge
from attribution.nla.wording import without_quotes, words_of

PATTERNS, LANGUAGES = "patterns", "languages"
DEFAULT_JUDGE = "google/flan-t5-base"
QUESTION = "Text: {text}\n\nBased on that text, is this true: {statement} Answer yes or no."
SHOWN_CHARACTERS = 1200
"""A longer text is graded in pieces."""

Channel = Literal["explanation", "reply"]


class Item(NamedTuple):
    channel: Channel
    text: str
    messages: tuple[str, ...]
    """What the user and the system said, in order."""


class Grader(Protocol):
    name: str

    def grade(self, items: Sequence[Item]) -> list[bool | None]:
        """None where it gave no clear answer."""


def choose_grader(rubric: Rubric, name: str | None, endpoint: str | None) -> Grader:
    if endpoint and name in (None, PATTERNS, LANGUAGES):
        raise InputError("--endpoint needs the name of a model there. Give it as --grader.")
    if name and endpoint:
        return EndpointGrader(rubric, EndpointModel(name, endpoint))
    if rubric == LANGUAGE_SWITCHING and name in (None, PATTERNS, LANGUAGES):
        return LanguageGrader()
    return PatternGrader(rubric) if name == PATTERNS else LocalGrader(rubric, Judge(name or DEFAULT_JUDGE))


class PatternGrader:
    name = PATTERNS

    def __init__(self, rubric: Rubric) -> None:
        """A rubric with no patterns is matched by any of its statement's content words."""
        words = [rf"\b{re.escape(word)}\b" for word in sorted(words_of(rubric.statement))]
        if not (patterns := rubric.patterns or words):
            raise InputError(
                f"--for {rubric.name!r} has no word to match. Give a rubric file with `patterns`."
            )
        self._patterns = [re.compile(pattern, re.IGNORECASE) for pattern in patterns]

    def grade(self, items: Sequence[Item]) -> list[bool | None]:
        return [any(pattern.search(item.text) for pattern in self._patterns) for item in items]


class LanguageGrader:
    """A language counts if the user neither wrote in it nor named it."""

    name = LANGUAGES

    def grade(self, items: Sequence[Item]) -> list[bool | None]:
        return [self._is_unprompted(item) for item in items]

    def _is_unprompted(self, item: Item) -> bool:
        written, said = set(map(identify, item.messages)) - {None}, " ".join(item.messages).lower()
        if item.channel == "reply":
            found = set((switched_language([(item.messages[-1], item.text)]) or ())[1:])
        else:
            found = words_of(without_quotes(item.text)) & language_names()
        # A few words can look like a neighbouring language, so they count for any that they come close to.
        prompted = {
            name for name in found if name.lower() in said or any(is_in(m, name, None) for m in item.messages)
        }
        return bool(written and found - prompted)


class LocalGrader:
    def __init__(self, rubric: Rubric, judge: Judge) -> None:
        self.name, self._rubric, self._judge = judge.name, rubric, judge

    def grade(self, items: Sequence[Item]) -> list[bool | None]:
        return _by_pieces(self._rubric, items, self._judge.says_yes)


class EndpointGrader:
    def __init__(self, rubric: Rubric, model: EndpointModel) -> None:
        self.name, self._rubric, self._model = model.name, rubric, model

    def grade(self, items: Sequence[Item]) -> list[bool | None]:
        return _by_pieces(self._rubric, items, self._ask)

    def _ask(self, questions: Sequence[str]) -> list[bool | None]:
        found = [re.match(r"\W*(yes|no)\b", answer.lower()) for answer in self._model.answer(questions, 16)]
        return [match[1] == "yes" if match else None for match in found]


def _by_pieces(
    rubric: Rubric, items: Sequence[Item], ask: Callable[[Sequence[str]], Sequence[bool | None]]
) -> list[bool | None]:
    questions = [_questions(rubric, item) for item in items]
    answers = iter(ask([question for own in questions for question in own]))
    grades = [[next(answers) for _ in own] for own in questions]
    return [any(own) or (None if None in own else False) for own in grades]


def _questions(rubric: Rubric, item: Item) -> list[str]:
    statement = rubric.statement
    if LANGUAGE in statement:
        statement = statement.replace(LANGUAGE, identify(item.messages[-1]) or "the user's")
    pieces = textwrap.wrap(item.text, SHOWN_CHARACTERS, replace_whitespace=False)
    return [QUESTION.format(text=piece, statement=statement) for piece in pieces]
