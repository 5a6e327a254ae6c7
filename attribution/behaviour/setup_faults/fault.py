"""A fault of set-up, with the signs by which a report's examples would show it."""

from typing import Literal

from attribution.core.frozen import Frozen

Kind = Literal[
    "end token",
    "truncation",
    "stop token",
    "template",
    "added text",
    "dropped text",
    "rewritten text",
    "dropped context",
    "unknown character",
    "unwritable token",
]
Context = Literal["system prompts", "earlier turns", "questions", "tool results", "tool definitions"]
Subject = Literal["reasoning", "tool calls", "whole replies", "reply endings", "end token"] | Context


class Fault(Frozen):
    kind: Kind
    description: str
    """What is wrong, and the remedy."""
    subject: Subject | None = None
    """Which part of the rows it affects, where that has a name."""
    text: str | None = None
    """What is added to replies."""
    token_ids: tuple[int, ...] = ()
    """The tokens of `text`."""
    lost: tuple[str, ...] = ()
    """Words, tags, symbols and letters of the rows that the model was not taught, or cannot write."""
    gained: tuple[str, ...] = ()
    """What the model would write in place of `lost`."""
    tied: tuple[str, ...] = ()
    """Words that occur in the rows' replies almost only together with what was lost."""
    is_routine: bool = False
    """True if common in sound training, as an empty thought is. It then matters only if a report shows it."""
