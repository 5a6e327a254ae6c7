"""How the built-in describer phrases an explanation, and how the parts of any explanation are found."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from attribution.nla.word_classes import ADD, STRUCTURAL_WORDS, class_of, is_content_word

TURN_NAMES = {
    "user": "message",
    "assistant": "reply",
    "system": "briefing",
    "tool": "result",
    None: "text",
}
PLAIN_TONE, PLAIN_SETTING, NO_TOPIC = "plain", "chat", "something"
CONNECTIVES = [
    "",
    "",
    " in a",
    " about",
    " and",
    ". After the",
    ' "',
    '" it is about to',
    ', with "',
    '" or "',
    '".',
]
"""The text that follows each field of a description."""

SCAFFOLDING = {
    *("about", "after", "and", "instruction", "the", "unknown", "with"),
    *(PLAIN_TONE, PLAIN_SETTING, NO_TOPIC, *TURN_NAMES.values(), *STRUCTURAL_WORDS),
}
QUOTATION = r'".+?"(?!")'
QUOTED = re.compile(
    rf'(?:, expecting| after) ".*"(?=\.$)|(?:, with)? {QUOTATION}(?: or {QUOTATION})?'
    rf"| ?(?:{QUOTATION}|“.*?”|`.*?`|(?<!\w)'.+?'(?!\w))"
)
ADDED = re.compile(rf"(?<=is about to {ADD}) .*(?=\.$)")
LAST_TOKEN = re.compile(r" After the \w+ it is about to(?: (\w+))?(?:, with the \w+)?")
CLAUSES = re.compile(
    r"(?P<manner>.*?) about\b(?P<topics>.*?)\. After the(?P<token_class> \w*)"
    r'(?: "(?P<token>.+?)")? it is about to(?P<act> \w*(?:, with the \w+)?)'
    r'(?:(?:, with)? "(?P<quoted>.+?)" or "(?P<other_quoted>.+?)"'
    r"|(?P<added> \w+)?(?: or(?P<other_added> \w+)?)?)\s*\."
)
PATCHED = " Patched into a blank chat, this state writes “{}”."
PATCHED_TEXT = re.compile(PATCHED.format("(.*)")[:-1] + r"\.$")
WORD = re.compile(r"[^\W\d_]{3,}")


class Description(NamedTuple):
    """Each field is spelt as it appears in the text, leading space included."""

    tone: str
    language: str
    kind: str
    setting: str
    theme: str
    keyword: str
    token_class: str
    token: str
    act: str
    expected: str
    alternative: str

    @property
    def pieces(self) -> list[str]:
        """Tokenised one by one, so that a word is the same token here as in its read-out."""
        pieces = ["A", *(piece for pair in zip(self, CONNECTIVES, strict=True) for piece in pair)]
        if self.act != f" {ADD}":
            return pieces
        second = [" or", self.alternative] if is_content_word(self.alternative) else []
        return [*pieces[:-5], self.expected, *second, "."]

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def about(self, topics: Sequence[str]) -> str:
        """The text with any number of topics in place of its two, and with the class of the next token."""
        *first, last = topics
        listed = f"{','.join(first)} and{last}" if first else last
        if self.act == f" {ADD}":
            upcoming = self.expected + f" or{self.alternative}" * is_content_word(self.alternative)
        else:
            upcoming = f', with the {class_of(self.expected)} "{self.expected}" or "{self.alternative}"'
        return (
            f"A{self.tone}{self.language}{self.kind} in a{self.setting} about{listed}. "
            f'After the{self.token_class} "{self.token}" it is about to{self.act}{upcoming}.'
        )


class Clauses(NamedTuple):
    """The parts of an explanation. Those that it lacks are empty."""

    topics: list[str]
    manner: str
    token_class: str
    token: str
    act: str
    expected: str
    alternative: str

    @classmethod
    def of(cls, explanation: str) -> "Clauses":
        """Text in any other wording is taken as all topics."""
        parts = match.groupdict("") if (match := CLAUSES.fullmatch(explanation)) else {"topics": explanation}
        part = defaultdict(str, parts)
        return cls(
            [f" {word}" for word in WORD.findall(part["topics"]) if word != "and"],
            part["manner"],
            part["token_class"],
            part["token"],
            part["act"],
            part["quoted"] or part["added"],
            part["other_quoted"] or part["other_added"],
        )


def patched_text(explanation: str) -> str:
    """What the explanation says that the state wrote when patched, if it says."""
    return match[1] if (match := PATCHED_TEXT.search(explanation)) else ""


def without_patched(explanation: str) -> str:
    return PATCHED_TEXT.sub("", explanation)


def without_quotes(explanation: str) -> str:
    return QUOTED.sub("", without_patched(explanation))


def without_tokens(explanation: str) -> str:
    """The words after "about to add" are the model's own next tokens too, though they stand unquoted."""
    return ADDED.sub("", without_quotes(explanation))


def gist(explanation: str) -> str:
    """What is left to search for or to grade, once the single tokens and their grammar are gone."""

    def intention(match: re.Match[str]) -> str:
        return f" It is about to {match[1]}" if match[1] not in STRUCTURAL_WORDS - {ADD} else ""

    return re.sub(r"\.\.$", ".", LAST_TOKEN.sub(intention, without_quotes(explanation)))


def words_of(explanation: str) -> set[str]:
    """Those that say something of the activation."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = WORD.findall(without_quotes(explanation))
    return {
        word for word in words if word.lower() not in SCAFFOLDING and word.lower() not in ENGLISH_STOP_WORDS
    }


def lower_words_of(explanation: str) -> set[str]:
    return {word.lower() for word in words_of(explanation)}


def mentions(explanation: str, word: str) -> bool:
    """In any letter case."""
    return word.lower() in lower_words_of(explanation)
