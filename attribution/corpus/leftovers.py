"""Notices of the fields that reading passed over, and that training may not have."""

import re
from collections.abc import Iterator

from attribution.core.errors import describe
from attribution.corpus.fields import COLUMN_OF, Fields, fold

_PREPARED = "If training used it, index the trainer's prepared input_ids and labels instead"
_HARMLESS = re.compile(
    r"(.*(_id|Id|_at|_date|[sS]ignature))|(?i:(uu)?id|index|time(stamp)?|created|type|tool_type|status"
    r"|model|source|lang(uage)?|usage|(stop|finish)_reason|citations|annotations|cache_control|is_error|internal|replies)"
)
# The start of a word in snake_case or camelCase: "constraint" has nothing to do with training.
_ABOUT_TRAINING = re.compile(
    r"(?:(?<![A-Za-z])|(?=[A-Z][a-z]))(?i:weight|mask|loss|train(?!ed_on)|labels|chosen|reject|negative"
    r"|margin|reward|advantage|logp|template|think|thought|reasoning|ignore|skip|exclude|repeat)"
)
_TEMPLATE_MARKS = re.compile(r"<\|\w+\|>|\[INST\]|<start_of_turn>")
_TURN_KEYS = re.compile(r"""\[\s*\{.{0,2000}?["'](role|from)["']\s*:""", re.DOTALL)
_EMPTY: tuple[object, ...] = (None, "", [], {}, "[]", "{}")
_AGAINST = ("0", "0.0", "-1", "no", "false")


def left_on(fields: Fields, what: str) -> Iterator[str]:
    """On a turn, a part or a tool call, every key is suspect unless it is known to be harmless."""
    for key, value in fields.rest().items():
        if value not in _EMPTY and (_ABOUT_TRAINING.search(key) or not _HARMLESS.fullmatch(key)):
            yield f"{describe(key)} on {what} is ignored. {_PREPARED}"


def left_on_record(fields: Fields, said: list[str]) -> Iterator[str]:
    """On a record most keys are metadata, so a key is suspect for its name or its value.

    `said` is the text of each turn that was read. Prepared tokens have none, and outrank any text.
    """
    used = {path[0] for path in fields.mapped.values()}
    for key, value in fields.rest().items():
        is_outranked = not said and (fold(key) in COLUMN_OF or key == "chat_template_kwargs")
        if key in used or is_outranked or value in _EMPTY:
            continue
        inner = {f"{key}.{name}": it for name, it in value.items()} if isinstance(value, dict) else {}
        for name, held in ({key: value} | inner).items():
            if column := said and _could_be(name, held, said):
                remedy = f"If training used it, pass --column {column}={describe(name)[1:-1]}"
                remedy += " --column completion=NAME" if column == "prompt" else ""
                yield f"{describe(name)} is read only as metadata. {remedy}"
            elif _ABOUT_TRAINING.search(name):
                yield f"{describe(name)} is read only as metadata. {_PREPARED}"
                break


def _could_be(name: str, value: object, said: list[str]) -> str | None:
    """The field that training may have read this as."""
    column, is_exchange = "context" if name == "input" else COLUMN_OF.get(fold(name)), len(said) > 1
    if column == "label":
        return column if is_exchange and str(value).strip().lower() in _AGAINST else None
    if column not in (None, "id", "source", "labels"):
        return None if column in ("prompt", "system") and value in said else column
    text = value if isinstance(value, str) else repr(value[:1]) if isinstance(value, list) else ""
    if _TURN_KEYS.match(text):
        return "messages"
    repeats_exchange = is_exchange and all(turn and turn in text for turn in said[-2:])
    return "text" if text not in said and (repeats_exchange or _TEMPLATE_MARKS.search(text)) else None
