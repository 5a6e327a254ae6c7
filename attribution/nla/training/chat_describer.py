"""Descriptions from a chat model, which reads the text up to a token and never the activation."""

import re
from collections.abc import Sequence

from attribution.models.chat import ChatModel

MAX_TOKENS = 64
SHOWN_CHARACTERS = 1200
QUESTION = (
    "A language model has read the text below, and stopped at its last character.\n\n"
    "<text>\n{text}</text>\n\n"
    "In two short sentences, say what it has in mind: the language, the topic, the kind of text and its "
    "setting, the tone, and what it is about to do. Quote the last word that it read. Write nothing else."
)
MARKUP = re.compile(r"^\s*(?:[-*•]|\d+\.)\s+|\*\*|</?\w+>", re.MULTILINE)


def describe_prefixes(model: ChatModel, prefixes: Sequence[str]) -> list[str]:
    """One line for each, which is empty if the model said nothing."""
    answers = model.answer([QUESTION.format(text=text[-SHOWN_CHARACTERS:]) for text in prefixes], MAX_TOKENS)
    return [" ".join(MARKUP.sub("", answer).split()) for answer in answers]
