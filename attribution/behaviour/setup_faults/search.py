"""Looks for every kind of fault in a sample of the documents."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from attribution.behaviour.setup_faults.additions import additions, additions_to_prepared
from attribution.behaviour.setup_faults.context import dropped_context
from attribution.behaviour.setup_faults.edits import compare
from attribution.behaviour.setup_faults.endings import ending, truncation
from attribution.behaviour.setup_faults.fault import Fault
from attribution.behaviour.setup_faults.lost_text import losses
from attribution.behaviour.setup_faults.other_template import other_template
from attribution.behaviour.setup_faults.replies import LONGEST_READ, trained_replies
from attribution.behaviour.setup_faults.unwritable import unwritable_tokens
from attribution.core.errors import InputError
from attribution.corpus.document import Chat, Completion, Part, Parts, PlainText, Tokens
from attribution.models.generation import configured_stops
from attribution.models.language_model import LanguageModel
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.trained_turns import TrainedChat, as_trained


def find_faults(model: LanguageModel, documents: Sequence[Parts]) -> list[Fault]:
    """The faults of the tuned model's training, whether or not they explain a behaviour."""
    encoder = model.encoder
    parts = [part for parts in documents for part in parts if not isinstance(part.body, PlainText)]
    replies = [reply for part in parts for reply in trained_replies(encoder, part)]
    if not replies:
        return []
    whole = [reply for reply in replies if not reply.was_cut]
    chats = list(_chats(encoder, parts))
    stops = [encoder.tokenizer.decode([token]) for token in configured_stops(model)]
    compared = [
        compare(it, chat.drops_calls, encoder.renderer, stops) for chat in chats for it in chat.replies
    ]
    faults = [
        *unwritable_tokens(whole, model),
        truncation(replies, encoder),
        ending(whole, model),
        other_template(replies, encoder),
        *losses(compared, encoder),
        *additions(compared, encoder),
        *additions_to_prepared([it for it in whole if isinstance(it.part.body, Tokens)], encoder),
        *dropped_context(chats),
    ]
    return [fault for fault in faults if fault]


def _chats(encoder: Encoder, parts: list[Part]) -> Iterator[TrainedChat]:
    """Yields the chats as trained, skipping rejected replies and those too long to compare."""
    for body in (part.body for part in parts if part.sign > 0):
        if isinstance(body, Chat | Completion) and sum(len(it.text) for it in body.turns) <= LONGEST_READ:
            with suppress(InputError):  # The template refuses it, so no trainer can have used it.
                yield as_trained(encoder, body)
