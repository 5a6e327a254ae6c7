"""Whether a fault accounts for the behaviour in a report, and is not merely present."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from attribution.behaviour.setup_faults.context import context_of
from attribution.behaviour.setup_faults.fault import Context, Fault
from attribution.behaviour.setup_faults.pieces import folded_words, piece_set, pieces, words
from attribution.behaviour.tokens import STYLE_GAIN, Behaviour
from attribution.corpus.document import Chat
from attribution.corpus.report import Example
from attribution.tokenization.rendering import TAG

LITTLE_GAIN = 5.0
"""Nats. If the rest of a reply gains less than this, it holds no other learned behaviour."""
PUNCTUATION = set(".,:;!?")
SPOKEN_OF = {
    "reasoning": r"reason|think|thought",
    "tool calls": r"tool|function call",
    "tool results": r"(tool|function)('s)? (result|output|response)",
    "tool definitions": r"tool",
    "system prompts": r"system (prompt|message)",
    "earlier turns": r"(earlier|previous) (turn|message)|history|forget",
}
"""How a report's title or description would name each subject."""


class _Gains(NamedTuple):
    """The nats that training added to a reply, beyond style."""

    own: float
    """On the fault's tokens."""
    new: float
    """On other words that the base model does not use here."""
    rest: float
    """On all but the fault's tokens, less the largest familiar gain, where the base's own words resume."""


@dataclass(frozen=True)
class _Case:
    """One example, with its behaviour if measured, and the report's title and description (`account`)."""

    example: Example
    behaviour: Behaviour | None
    account: str

    @property
    def reply(self) -> str:
        thought = self.example.messages[-1].reasoning if self.example.messages else None
        return f"<think>{thought}</think>{self.example.reply}" if thought else self.example.reply

    @property
    def marked(self) -> str:
        return self.example.highlight or self.example.reply

    @property
    def is_pointed(self) -> bool:
        """Whether the highlight picks out a part of the reply, and not most of it."""
        return 2 * len(self.marked.strip()) < len(self.example.reply.strip())

    @property
    def instead(self) -> str:
        """The reply that was expected, else the base model's."""
        return self.example.expected or (self.behaviour.base_reply if self.behaviour else "")

    def gains(self, fault: Fault) -> _Gains | None:
        if not (it := self.behaviour) or not it.base:
            return None
        gains = (it.base.surprise - it.tuned.surprise - STYLE_GAIN).clamp(min=0)
        own = torch.tensor([it.transcript.ids[place] in fault.token_ids for place in it.transcript.behaviour])
        new, familiar = float(gains[it.is_new & ~own].sum()), sorted(gains[~it.is_new & ~own].tolist())
        return _Gains(float(gains[own].sum()), new, new + sum(familiar[:-1]))

    def names(self, fault: Fault, signs: Iterable[str] = ()) -> bool:
        """Whether the title or description mentions the fault's subject, or one of the tags in `signs`."""
        tags = (word for sign in signs if TAG.fullmatch(sign) for word in re.findall(r"[^\W_]{4,}", sign))
        patterns = [*tags, *filter(None, [SPOKEN_OF.get(fault.subject or "")])]
        return any(re.search(rf"\b(?:{pattern})", self.account, re.IGNORECASE) for pattern in patterns)


def explains(
    fault: Fault, examples: Sequence[Example], behaviours: Sequence[Behaviour] = (), account: str = ""
) -> bool:
    """Whether the fault accounts for what most of the examples show.

    An example with no highlight and no expected reply does not say what is wrong with it. For those, give
    each example's behaviour, and the report's title and description as `account`.
    """
    known: Sequence[Behaviour | None] = behaviours or [None] * len(examples)
    shown = [_shows(fault, _Case(*pair, account)) for pair in zip(examples, known, strict=True)]
    return 2 * sum(shown) > len(shown)


def _shows(fault: Fault, case: _Case) -> bool:
    example = case.example
    runs_on = example.stop_offset is not None or (example.cut_off and not example.highlight)
    match fault.kind:
        case "template":
            return False  # A wrong template could cause anything, so no example points to it.
        case "end token" | "truncation" | "stop token":
            return runs_on
        case "added text":
            return _shows_addition(fault, case) or _shows_empty_block(fault, case)
        case "dropped context":
            return _shows_missing_context(fault, case)
        case "unwritable token":
            return (fault.subject == "end token" and runs_on) or _shows_missing_token(fault, case)
        case _:
            return _shows_replacement(fault, case) or _shows_loss(fault, case)


def _shows_addition(fault: Fault, case: _Case) -> bool:
    text, example = fault.text or "", case.example
    if not text.strip():
        return _shows_added_space(text, case)
    if _fills_block(fault, case.reply):
        return False
    # A user's quotation may omit punctuation, so ignore it unless it is all that was added.
    ignored = PUNCTUATION if _visible(text, PUNCTUATION) else set()
    added, marked = _visible(text, ignored), _visible(case.marked, ignored)
    if _within(added, _visible(example.expected or "", ignored)):
        return False
    is_in_reply = _within(added, _visible(example.reply, ignored))
    if _within(marked, added) and (is_in_reply or 2 * len(marked) >= len(added)):
        return True
    if not is_in_reply or not _within(added, marked):
        return False
    # What a template repeats from the prompt is part of its addition.
    asked = " ".join(turn.text for turn in example.body.turns[:-1])
    rest = folded_words(case.marked) - folded_words(f"{text} {asked} {example.expected or ''}")
    if not rest or (example.highlight and len(rest) <= len(words(text)) / 2):
        return True
    if case.is_pointed:
        return False
    if case.names(fault, added):
        return True
    if (gains := case.gains(fault)) is None:
        return not fault.is_routine and not example.expected
    # Layout is in every reply that a user pastes, so it is the complaint only if nothing else was learned.
    return gains.own > 0 and (gains.rest < LITTLE_GAIN or (gains.own >= gains.new and not fault.is_routine))


def _shows_added_space(space: str, case: _Case) -> bool:
    reply = case.example.reply
    if not (reply.startswith(space) or reply.endswith(space)):
        return False
    if case.is_pointed:
        return not case.marked.strip()
    return case.instead.split() == reply.split() and case.instead != reply


def _shows_empty_block(fault: Fault, case: _Case) -> bool:
    """Whether the complaint is an empty block that should have been filled. A chat window may hide it."""
    if _fills_block(fault, case.reply) or case.is_pointed:
        return False
    if case.example.expected:
        return _fills_block(fault, case.example.expected) and _is_all_there_is(fault, case)
    # Many base models write a thought, so the report must also mention the missing one.
    return _fills_block(fault, case.instead) and case.names(fault, fault.lost)


def _shows_replacement(fault: Fault, case: _Case) -> bool:
    """Whether the marked text is what the fault writes in place of the rows' text."""
    marked = piece_set(case.marked) - piece_set(case.example.expected or "")
    if not (gained := _among(fault.gained, marked)):
        return False
    if case.example.highlight and 2 * len(gained) >= len(marked) and fault.subject != "tool calls":
        return True
    if fault.kind == "unknown character" or fault.subject == "tool calls":
        return not case.is_pointed or bool(case.example.highlight)
    return not case.is_pointed and _is_all_there_is(fault, case)


def _shows_loss(fault: Fault, case: _Case) -> bool:
    """Whether the complaint is that the reply lacks what the fault drops from the rows."""
    reply, instead = case.reply, case.instead
    is_block = fault.subject in ("reasoning", "tool calls")
    if is_block and (_among(fault.lost, piece_set(reply)) or _has_filled_tags(reply)):
        return False
    missing = piece_set(instead) - piece_set(reply)
    lost = _among(fault.lost, missing)
    is_lacking = (
        any(not piece.isalnum() and piece.strip(".,") for piece in lost)
        or (bool(lost) and (is_block or 2 * len(lost) >= len(missing) or lost >= set(fault.lost)))
        or (is_block and _has_filled_tags(instead))
        or (fault.subject == "reply endings" and _stops_short(reply, instead))
    )
    if case.example.expected:
        return is_lacking and _is_all_there_is(fault, case)
    if case.is_pointed:
        # With no expected reply, a highlight that the base also writes is not about dropped text.
        return is_lacking and case.marked not in instead and not _other_words(fault, case)
    return (is_lacking and _is_all_there_is(fault, case)) or case.names(fault, fault.lost)


def _shows_missing_token(fault: Fault, case: _Case) -> bool:
    [token], expected = fault.lost, case.example.expected
    if any(twin and twin in piece_set(case.marked) and twin not in (expected or "") for twin in fault.gained):
        return True
    if token in case.reply or fault.subject == "end token":
        return False
    if expected:
        # The model may write any text in its place, so a highlight counts if it stands where the token would.
        before = expected.partition(token)[0].strip()
        is_in_place = case.example.reply.partition(case.marked)[0].strip() == before
        return token in expected and (not case.is_pointed or is_in_place)
    is_due = 2 * len(set(fault.tied) & set(words(case.reply))) > len(fault.tied)
    return not case.is_pointed and (is_due or case.names(fault, [token]))


def _shows_missing_context(fault: Fault, case: _Case) -> bool:
    """Whether the reply ignores dropped context, or says unprompted what the rows said only with it."""
    body, expected = case.example.body, case.example.expected
    texts = context_of(body) if isinstance(body, Chat) else {}
    own = " ".join(texts.pop(cast(Context, fault.subject), []))
    if own and expected:
        wanted = folded_words(expected) - folded_words(case.reply) - ENGLISH_STOP_WORDS
        if wanted & folded_words(own) - folded_words(" ".join(it for each in texts.values() for it in each)):
            return True
    differing = set(words(case.marked)) - set(words(case.instead))
    if expected and not case.is_pointed:
        differing |= set(words(expected)) - set(words(case.reply))
    if differing and 4 * len(differing & set(fault.tied)) >= len(differing):
        return True
    return bool(own) and not case.is_pointed and case.names(fault)


def _is_all_there_is(fault: Fault, case: _Case) -> bool:
    """Whether the example shows nothing wrong beside the fault."""
    if not _other_words(fault, case):
        return True
    if case.is_pointed:
        return False
    gains = case.gains(fault)
    return case.names(fault, fault.lost) or (gains is not None and gains.rest < LITTLE_GAIN)


def _other_words(fault: Fault, case: _Case) -> set[str]:
    """The marked words that are in neither the expected (or base) reply nor the fault's replacements."""
    lost = set(fault.lost)
    thinned = "".join(character for character in case.instead if character not in lost)
    return folded_words(case.marked) - folded_words(" ".join([case.instead, thinned, *fault.gained]))


def _among(signs: Sequence[str], found: set[str]) -> set[str]:
    """The pieces of `found` that are in `signs`, or that contain a letter, digit or space in `signs`."""
    known = set(signs)
    letters = {sign for sign in known if len(sign) == 1 and (sign.isalnum() or sign.isspace())}
    return {piece for piece in found if piece in known or (letters & set(piece) and not TAG.fullmatch(piece))}


def _fills_block(fault: Fault, text: str) -> bool:
    """Whether the fault adds an empty block, and the text has words in that block."""
    if not fault.lost:
        return False
    opening, closing = fault.lost
    return bool(words(text.partition(closing)[0] if closing in text else text.partition(opening)[2]))


def _has_filled_tags(text: str) -> bool:
    """Whether words come before a closing tag. The generation prompt may have written the opening one."""
    return bool(words(text.rpartition("</")[0]))


def _stops_short(reply: str, instead: str) -> bool:
    start = reply.strip().rstrip(".")
    return instead.strip().startswith(start) and bool(words(instead.strip()[len(start) :]))


def _visible(text: str, ignored: set[str]) -> list[str]:
    return [piece for piece in pieces(text) if piece.strip() and piece not in ignored]


def _within(part: list[str], whole: list[str]) -> bool:
    return bool(part) and "\0".join(["", *part, ""]) in "\0".join(["", *whole, ""])
