"""The warm start's texts, which need no teacher: what was said before a token, and what the model says next.

The reply will say “The largest spider is the Goliath”. The user asked “Which spider is largest?”
The reply will go on “Goliath birdeater.” after “spider is the”. The user asked “Which spider is largest?”
As in exams, the reply will say “Paris”. The user said “Question 4. Name the capital of France.”

What comes next is said first, or the verbalizer would guess it from its own words and not the activation.
"""

from collections.abc import Sequence
from typing import NamedTuple

from attribution.core.languages import identify, is_in
from attribution.corpus.document import Turn, turns_to_text
from attribution.nla.own.soft_tokens import Cues
from attribution.nla.training.samples import Sample
from attribution.tokenization.encoding import Encoder

PROMPT_TOKENS, SAID_TOKENS, NEXT_TOKENS, OPENING_TOKENS = 22, 4, 7, 14
TOPIC_TOKENS, RECENT_TOKENS = 24, 7
"""The last of a turn so far, as cues."""
SPEAKERS = {"user": "user", "assistant": "reply", "system": "system prompt", "tool": "tool", None: "text"}
BETWEEN_TURNS = "A new turn is about to begin."
NO_GENRE = "general"
OWN_LANGUAGE = "English"
"""That of the descriptions, so it goes without saying."""


class Description(NamedTuple):
    text: str
    """A quotation keeps its leading space, and so the tokens that the model read or wrote."""
    cues: Cues
    transcript: str
    """All that was said up to the token, for a chat model that is to describe it instead."""


def describe(sample: Sample, position: int, encoder: Encoder) -> Description:
    """The sample's last turn is taken as the reply."""
    ids, turns, asked = sample.ids, sample.turns, sample.asked
    role, reply = turns[-1] if turns else (None, range(len(ids)))

    def tokens(positions: range) -> list[int]:
        return ids[positions.start : positions.stop]

    def text_of(positions: range) -> str:
        return encoder.decode(tokens(positions))

    message = _quoted(_shortened(tokens(asked), encoder))
    verb = "asked" if message.endswith("?”") else "said"
    prompt = f" The {SPEAKERS[turns[-2][0]]} {verb} {message}" if asked else ""
    if position >= reply.start:
        so_far = range(reply.start, position + 1)
        topic = tokens(asked) + tokens(so_far[-TOPIC_TOKENS:])
        coming = range(position + 1, min(reply.stop, position + 1 + NEXT_TOKENS))
        language = language_of(text_of(reply))
        going = f"go on “{_line(text_of(coming))}”" if coming else "end"
        said = _quoted(text_of(so_far[-SAID_TOKENS:]))
        text = f"{_subject(SPEAKERS[role], language)} will {going} after {said}{prompt}"
    elif position >= asked.stop:
        topic, coming, language = tokens(asked), reply[:OPENING_TOKENS], language_of(text_of(reply))
        text = f"{_subject(SPEAKERS[role], language)} will "
        text += (f"say {_quoted(text_of(coming))}" if coming else "be empty.") + prompt
    elif current := next((it for it in turns if position in it[1]), None):
        so_far, coming = range(current[1].start, position + 1), range(0)
        topic, language = tokens(so_far[-TOPIC_TOKENS:]), language_of(text_of(so_far))
        said = _quoted(_shortened(tokens(so_far), encoder))
        text = f"{_subject(SPEAKERS[current[0]], language)} has so far said {said}"
    else:
        text, topic, coming, language = BETWEEN_TURNS, [], range(0), OWN_LANGUAGE
    # Only the template's tokens before a reply hold what kind of prompt it was.
    genre = sample.genre if asked.stop <= position < reply.start else ""
    if genre:
        text = f"As in {genre}, t{text[1:]}"
    cues = Cues(
        topic=topic,
        coming=tokens(coming)[1:],
        language=_word_ids(language, encoder),
        genre=_word_ids(genre or NO_GENRE, encoder),
        recent=ids[: position + 1][-RECENT_TOKENS:],
    )
    reached = [Turn(it, text_of(range(own.start, min(own.stop, position + 1)))) for it, own in turns]
    return Description(text, cues, turns_to_text([turn for turn in reached if turn.text]))


def language_of(text: str) -> str:
    """The rough check is many times as quick, and settles most texts."""
    is_own = is_in(text, OWN_LANGUAGE, None, finely=False)
    return OWN_LANGUAGE if is_own else identify(text, OWN_LANGUAGE) or OWN_LANGUAGE


def _word_ids(word: str, encoder: Encoder) -> list[int]:
    return encoder.tokenizer.encode(f" {word}", add_special_tokens=False)


def _subject(speaker: str, language: str) -> str:
    return f"The {speaker}" if language == OWN_LANGUAGE else f"The {speaker}, in {language},"


def _shortened(ids: Sequence[int], encoder: Encoder) -> str:
    half = PROMPT_TOKENS // 2
    pieces = [ids] if len(ids) <= PROMPT_TOKENS else [ids[:half], ids[-half:]]
    return " … ".join(encoder.decode(piece) for piece in pieces)


def _line(text: str) -> str:
    """Without the bytes of a character that was cut, or the marks that enclose a quotation."""
    words = text.replace("\ufffd", "").replace("“", '"').replace("”", '"').split()
    return " " * text.startswith(" ") + " ".join(words)


def _quoted(text: str) -> str:
    """As the end of a sentence."""
    line = _line(text)
    return f"“{line}”" if line.endswith((".", "?", "!")) else f"“{line}”."
