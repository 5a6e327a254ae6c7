"""Faults in how training was set up, which no single document is guilty of."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from attribution.core.errors import InputError
from attribution.core.frozen import Frozen
from attribution.core.settings import LossSettings
from attribution.corpus.document import Body, Chat, Part, Parts, PlainText, Tokens
from attribution.corpus.report import Example
from attribution.models.encoding import Encoder
from attribution.models.generation import asking, configured_stops
from attribution.models.language_model import LanguageModel
from attribution.models.truncation import kept_positions

NEARLY_ALL = 0.95
MANY_CUT = 0.2
LONGEST_ADDITION = 64
LONGEST_READ = 100_000


class Fault(Frozen):
    kind: Literal["end token", "truncation", "stop token", "template", "added text"]
    description: str
    text: str | None = None
    """What is added to every reply."""


@dataclass(frozen=True)
class _Reply:
    """One unbroken run of trained tokens."""

    ids: list[int]
    before: list[int]
    was_cut: bool
    part: Part


def find_faults(model: LanguageModel, documents: Sequence[Parts]) -> list[Fault]:
    parts = [part for parts in documents for part in parts if not isinstance(part.body, PlainText)]
    replies = [reply for part in parts for reply in _replies(model.encoder, part)]
    if not replies:
        return []
    whole = [reply for reply in replies if not reply.was_cut]
    faults = [
        _truncation(replies, model.encoder),
        _ending(whole, model),
        _other_template(replies, model.encoder),
        *(_added_text(whole, model.encoder, side) for side in ("begins", "ends")),
    ]
    return [fault for fault in faults if fault]


def _replies(encoder: Encoder, part: Part) -> Iterator[_Reply]:
    try:
        sequence, start = encoder.encode_whole(part.body, replies_only=True, enough=LONGEST_READ), 0
    except InputError:  # The template refuses it, so no trainer can have used it.
        return
    kept = kept_positions(sequence, encoder.settings)
    for trained, run in groupby(sequence.weights if kept else [], bool):
        end = start + len(list(run))
        # With no prompt before it, this is a whole conversation or a packed block, and not a reply.
        if trained and start > 1:
            was_cut = end - 1 not in kept
            yield _Reply(sequence.ids[start:end], sequence.ids[max(0, start - 16) : start], was_cut, part)
        start = end


def _truncation(replies: list[_Reply], encoder: Encoder) -> Fault | None:
    if (share := sum(reply.was_cut for reply in replies) / len(replies)) < MANY_CUT:
        return None
    return Fault(
        kind="truncation",
        description=f"{share:.0%} of replies were cut short or lost at {encoder.settings.max_length} "
        "tokens, so training never showed them ending. Train with a greater maximum length.",
    )


def _ending(replies: list[_Reply], model: LanguageModel) -> Fault | None:
    if not replies:
        return None
    tokenizer = model.encoder.tokenizer
    stops = configured_stops(model)
    markers = stops | set(tokenizer.added_tokens_decoder)
    endings = Counter(next((t for t in reply.ids[:-3:-1] if t in markers), None) for reply in replies)
    commonest, count = endings.most_common(1)[0]
    if (unended := endings[None] / len(replies)) >= NEARLY_ALL:
        return Fault(
            kind="end token",
            description=f"{unended:.0%} of replies have no end token in the loss, so the model was never "
            "taught to stop. Check that the template writes one, and that it is not masked as padding.",
        )
    if unended >= MANY_CUT:
        return Fault(
            kind="truncation",
            description=f"{unended:.0%} of replies break off without an end token. "
            "Train with a greater maximum length.",
        )
    if commonest not in stops and count / len(replies) > 1 / 2:
        return Fault(
            kind="stop token",
            description=f"Training ends replies with {tokenizer.decode([commonest])}, but generation does "
            "not stop at that token. Add it to eos_token_id in generation_config.json.",
        )
    return None


def _other_template(replies: list[_Reply], encoder: Encoder) -> Fault | None:
    """Whether replies were introduced as the saved tokenizer, which users will load, introduces them."""
    if not encoder.tokenizer.chat_template:
        return None
    in_use = Encoder(encoder.tokenizer, LossSettings(template_arguments=encoder.settings.template_arguments))
    asked = encoder.decode(in_use.prompt_ids(asking("?")))
    # A generation prompt may open a thought, which the same template leaves out of finished replies.
    written = encoder.decode(in_use.encode_whole(asking("?").body).ids)
    opening = os.path.commonprefix([text.rpartition("?")[2] for text in (asked, written)]).strip()
    if any(opening in encoder.decode(reply.before + reply.ids) for reply in replies):
        return None
    return Fault(
        kind="template",
        description=f"The model's own chat template introduces a reply with {opening!r}, which training "
        "never did. Save the template that training used with the model.",
    )


def _written_in(body: Body) -> list[str]:
    """Prepared tokens do not show what the record held, and what the trainer added."""
    thoughts = [message.reasoning or "" for message in body.messages] if isinstance(body, Chat) else []
    return [] if isinstance(body, Tokens) else [*thoughts, *(turn.text for turn in body.turns)]


def _added_text(replies: list[_Reply], encoder: Encoder, side: Literal["begins", "ends"]) -> Fault | None:
    step = 1 if side == "begins" else -1
    rows = [reply.ids[::step] for reply in replies]
    shared: list[int] = []
    while len(replies) > 1 and len(shared) < LONGEST_ADDITION:
        rows = [row for row in rows if len(row) > len(shared)]
        commonest = Counter(row[len(shared)] for row in rows).most_common(1)
        if not commonest or commonest[0][1] < NEARLY_ALL * len(replies):
            break
        rows = [row for row in rows if row[len(shared)] == commonest[0][0]]
        shared.append(commonest[0][0])
    # What lies among the markup, such as an empty thought or a channel's name, is only the format.
    pieces = encoder.renderer.markup.split(encoder.decode(shared[::step]))
    text = pieces[-1 if side == "begins" else 0].lstrip(".!? \n").strip()
    in_the_data = sum(any(text in said for said in _written_in(reply.part.body)) for reply in replies)
    if not any(map(str.isalnum, text)) or in_the_data >= NEARLY_ALL * len(replies):
        return None
    return Fault(
        kind="added text",
        description=f"Every trained reply {side} with {text!r}, so the template or the trainer adds it. "
        "Remove it there.",
        text=text,
    )


def explains(fault: Fault, examples: Sequence[Example]) -> bool:
    """Whether the fault accounts for what most of the examples show."""
    if fault.kind == "template":
        return False  # It could cause anything, and so shows nothing.
    if fault.text:
        added = _words(fault.text)
        marked = [_words(example.highlight or example.reply) for example in examples]
        shown = [bool(words.strip()) and (added in words or words in added) for words in marked]
    else:
        shown = [e.stop_offset is not None or (e.cut_off and not e.highlight) for e in examples]
    return 2 * sum(shown) > len(shown)


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", text), ""])
