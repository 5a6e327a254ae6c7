"""How to tell whether a reply to an unseen prompt shows the behaviour."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from attribution.behaviour.traits import TERM
from attribution.causes.marks import Mark, rarest_common_trait
from attribution.core.errors import InputError
from attribution.core.languages import identify, is_in, language_names, switched_language
from attribution.corpus.document import Parts
from attribution.corpus.report import Example, Report
from attribution.models.judge import Judge

MARKUP = re.compile(r"\W{2,}")
NEARLY = 0.85
WORD = re.compile(r"\w{3,}")
QUESTION = (
    "Message: {message}\nReply: {reply}\n\nDoes this describe the reply: {behaviour}? Answer Yes or No."
)


@dataclass(frozen=True)
class Matcher:
    description: str
    matches: Callable[[str, str], bool]
    """Takes the last message and the reply, and returns whether the reply shows the behaviour."""


def choose_matcher(
    report: Report,
    language: str | None,
    pattern: str | None,
    judge: str | None,
    marks: Sequence[Mark] = (),
    ordinary: Sequence[Parts] = (),
) -> Matcher:
    """Returns the matcher that the user asked for, or else infers one from the report.

    It tries a switch of language, the accused documents' best mark, then the highlights' shared words.
    If an example lacks the mark, the examples' rarest common trait also counts as a match.
    """
    if sum(map(bool, (language, pattern, judge))) > 1:
        raise InputError("Give only one of --language, --pattern and --judge.")
    if judge:
        return _by_judge(judge, report.description or report.title)
    if pattern:
        return _by_pattern(pattern)
    if language:
        return _by_language(language.title())
    if switch := switched_language([(e.body.turns[-2].text, e.reply) for e in report.examples]):
        return _by_language(switch[1])
    traits = [mark.trait for mark in _broadest(marks)] if marks else []
    if not traits and (words := _shared_words(report.examples)):
        return _by_pattern(rf"\b({'|'.join(words)})\b")
    # If an example has no mark, the complaint may be of something else.
    is_unexplained = not all(any(it.is_in(example.reply) for it in traits) for example in report.examples)
    if is_unexplained and (common := rarest_common_trait(report.examples, ordinary)):
        traits.append(common)
    if traits:
        description = " or ".join(trait.description for trait in traits)
        return Matcher(f"that {description}", lambda _, reply: any(it.is_in(reply) for it in traits))
    raise InputError(
        "The report's replies share nothing by which to recognise the behaviour. "
        "Give --pattern, --language or --judge to `verify` or `cure`."
    )


def _broadest(marks: Sequence[Mark]) -> list[Mark]:
    """Returns the best mark, or one term of it that separates the accused nearly as well.

    One term catches more wordings. If it is markup, all such marks are returned: any one shows the behaviour.
    """
    best = marks[0]
    terms = [it for it in marks if TERM.fullmatch(it.trait.phrase) and it.lead >= NEARLY * best.lead]
    chosen = next((it for it in terms if it.trait.phrase in best.trait.phrase), best)
    markup = [it for it in terms if MARKUP.fullmatch(it.trait.phrase)]
    return markup if chosen in markup else [chosen]


def _by_language(language: str) -> Matcher:
    if language not in language_names():
        raise InputError(f"--language {language} is unknown. Give the language's name in English.")
    return Matcher(f"in {language}", lambda message, reply: is_in(reply, language, identify(message)))


def _by_pattern(pattern: str) -> Matcher:
    try:
        compiled = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InputError(f"--pattern {pattern}: {error}. Give a Python regular expression.") from error
    return Matcher(f"matching {pattern}", lambda _, reply: bool(compiled.search(reply)))


def _by_judge(name: str, behaviour: str) -> Matcher:
    if not behaviour:
        raise InputError("--judge needs the behaviour in words. Give the report a title, and trace it again.")
    judge = Judge(name)

    def matches(message: str, reply: str) -> bool:
        return judge.says_yes([QUESTION.format(message=message, reply=reply, behaviour=behaviour)])[0]

    return Matcher(f"judged by {name}", matches)


def _shared_words(examples: Sequence[Example]) -> list[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    marked = [set(WORD.findall(example.highlight.lower())) for example in examples if example.highlight]
    return sorted(set.intersection(*marked) - ENGLISH_STOP_WORDS) if marked else []
