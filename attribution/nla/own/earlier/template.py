"""The sentence that the read-outs fill, and how its parts are found again."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from attribution.nla.own.earlier.word_classes import ADD, class_of, is_content_word
from attribution.nla.wording import WORD

CLAUSES = re.compile(
    r"(?P<manner>.*?) about\b(?P<topics>.*?)\. After the(?P<token_class> \w*)"
    r'(?: "(?P<token>.+?)")? it is about to(?P<act> \w*(?:, with the \w+)?)'
    r'(?:(?:, with)? "(?P<quoted>.+?)" or "(?P<other_quoted>.+?)"'
    r"|(?P<added> \w+)?(?: or(?P<other_added> \w+)?)?)\s*\."
)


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
