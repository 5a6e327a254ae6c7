"""The warm start's texts, which need no teacher: what was said before a token, and what the model says next.

The user asked “Which spider is largest?” The reply will say “The largest spider is the Goliath …”
The user asked “Which spider is largest?” The reply is saying “is the Goliath birdeater.”
As in exams, the user said “Question 4. Name the capital of France.” The reply will say “Paris”
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from attribution.core.languages import identify, is_in
from attribution.corpus.document import Role, Turn, turns_to_text
from attribution.nla.own.soft_tokens import Cues, Part
from attribution.nla.training.samples import Sample
from attribution.nla.wording import CUT_SHORT
from attribution.tokenization.encoding import Encoder

PROMPT_TOKENS, NEXT_TOKENS, WORD_TOKENS = 22, 7, 4
TOPIC_TOKENS = 24
"""The last of a turn so far, as a cue."""
SPEAKERS = {"user": "user", "assistant": "reply", "system": "system prompt", "tool": "tool", None: "text"}
BETWEEN_TURNS = "A new turn is about to begin."
NO_GENRE = "general"
OWN_LANGUAGE = "English"
"""That of the descriptions, so it goes without saying."""


class Description(NamedTuple):
    text: str
    """A quotation keeps its leading space, and so the tokens that the model read or wrote."""
    cues: Cues
    next_token: int | None
    """That of the reply, if the text quotes it."""
    transcript: str
    """All that was said up to the token, for a chat model that is to describe it instead."""


def describe(sample: Sample, position: int, encoder: Encoder, has_ended: bool = True) -> Description:
    """The sample's last turn is taken as the reply. `has_ended` is false where it was cut short."""
    ids, turns, cues = sample.ids, sample.turns, cues_at(sample, position, encoder)
    role, turn = _turn_at(sample, position)
    so_far, rest = ids[turn.start : position + 1], range(position + 1, turn.stop)
    language = language_of(encoder.decode(sample.tokens(turn)))
    subject = f"The {SPEAKERS[role]}" + f", in {language}," * (language != OWN_LANGUAGE)
    if cues.part == Part.MESSAGE:
        text = f"{subject} has so far said {_quoted(so_far, encoder)}" if turn else BETWEEN_TURNS
    elif cues.part == Part.HEADER:
        text = f"{subject} has not begun."
    elif cues.part == Part.OPENING:
        quoted = "“" + _words(sample.tokens(turn), encoder) + ("”" if has_ended else CUT_SHORT)
        text = f"{subject} will say {quoted}" if turn else f"{subject} will be empty."
    else:
        quoted = _words(_last_word(so_far, encoder) + sample.tokens(rest[:NEXT_TOKENS]), encoder)
        text = f"{subject} {'is saying' if rest else 'ends with'} “{quoted}”"
    if cues.part != Part.MESSAGE and sample.asked:
        message = _quoted(sample.tokens(sample.asked), encoder)
        verb = "asked" if message.endswith("?”") else "said"
        text = f"The {SPEAKERS[turns[-2][0]]} {verb} {message} {text}"
    if cues.genre and sample.genre:
        text = f"As in {sample.genre}, t{text[1:]}"
    next_token = ids[position + 1] if rest and cues.part in (Part.OPENING, Part.REPLY) else None
    reached = [Turn(it, encoder.decode(ids[own.start : min(own.stop, position + 1)])) for it, own in turns]
    return Description(text, cues, next_token, turns_to_text([it for it in reached if it.text]))


def cues_at(sample: Sample, position: int, encoder: Encoder) -> Cues:
    (_, turn), reply = _turn_at(sample, position), _reply(sample)[1]
    if position < sample.asked.stop:
        part = Part.MESSAGE
    elif position >= reply.start:
        part = Part.REPLY
    else:
        part = Part.OPENING if position == reply.start - 1 else Part.HEADER
    asked = [] if part == Part.MESSAGE else sample.tokens(sample.asked)
    # Only the template's tokens before a reply hold what kind of prompt it was.
    has_genre = sample.asked and sample.asked.stop <= position < reply.start
    return Cues(
        part=part,
        topic=asked + sample.tokens(range(turn.start, min(turn.stop, position + 1))[-TOPIC_TOKENS:]),
        coming=sample.tokens(range(max(turn.start, position + 2), turn.stop)[:NEXT_TOKENS]),
        language=_word_ids(language_of(encoder.decode(sample.tokens(turn))), encoder),
        genre=_word_ids(sample.genre or NO_GENRE, encoder) if has_genre else [],
        previous=sample.ids[:position][-1:],
        current=[sample.ids[position]],
    )


@lru_cache(maxsize=1024)
def language_of(text: str) -> str:
    """The rough check is many times as quick, and settles most texts."""
    is_own = is_in(text, OWN_LANGUAGE, None, finely=False)
    return OWN_LANGUAGE if is_own else identify(text, OWN_LANGUAGE) or OWN_LANGUAGE


def _reply(sample: Sample) -> tuple[Role | None, range]:
    return sample.turns[-1] if sample.turns else (None, range(len(sample.ids)))


def _turn_at(sample: Sample, position: int) -> tuple[Role | None, range]:
    """From the end of the last message on, it is the reply. Between earlier turns it is empty."""
    if position >= sample.asked.stop:
        return _reply(sample)
    return next((it for it in sample.turns if position in it[1]), (None, range(0)))


def _word_ids(word: str, encoder: Encoder) -> list[int]:
    return encoder.tokenizer.encode(f" {word}", add_special_tokens=False)[:1]


def _last_word(ids: list[int], encoder: Encoder) -> list[int]:
    """From the last token that follows a space, unless that is far back."""
    ids = ids[-WORD_TOKENS:]
    starts = [n for n, token in enumerate(encoder.tokens(ids)) if token[:1].isspace()]
    return ids[max(starts, default=0) :]


def _words(ids: Sequence[int], encoder: Encoder) -> str:
    """Without the bytes of a character that was cut, or the marks that enclose a quotation."""
    return encoder.decode(ids).replace("\ufffd", "").replace("“", '"').replace("”", '"')


def _quoted(ids: Sequence[int], encoder: Encoder) -> str:
    """A message on one line, without its middle if it is long."""
    half = PROMPT_TOKENS // 2
    pieces = [ids] if len(ids) <= PROMPT_TOKENS else [ids[:half], ids[-half:]]
    return "“" + " ".join(" … ".join(_words(it, encoder) for it in pieces).split()) + "”"
