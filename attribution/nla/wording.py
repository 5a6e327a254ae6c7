"""The parts of an explanation's text."""

import re

TURN_NAMES = {
    "user": "message",
    "assistant": "reply",
    "system": "instruction",
    "tool": "result",
    None: "text",
}
SCAFFOLDING = {"about", "and", "the", "something", "unknown", *TURN_NAMES.values()}
QUOTED = re.compile(r',? (?:expecting|after) ".*$')
WORD = re.compile(r"[^\W\d_]{3,}")


def without_quotes(explanation: str) -> str:
    return QUOTED.sub(".", explanation)


def words_of(explanation: str) -> set[str]:
    """Those that say something of the activation."""
    return set(WORD.findall(without_quotes(explanation))) - SCAFFOLDING
