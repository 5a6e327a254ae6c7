"""What each turn of a record says, beside what training was given for it."""

from dataclasses import dataclass

from attribution.corpus.document import Chat, Completion, Message
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.rendering import LONGEST_OPENING, Rendered
from attribution.tokenization.tokenizing import Span


@dataclass(frozen=True)
class TrainedTurn:
    message: Message
    """As the record has it."""
    text: str
    """Its tokens in the loss, decoded, with the end token. Empty if the template or the mask left it out."""
    before: str
    """The last of the text that precedes it, where a generation prompt may have begun the reply."""


@dataclass(frozen=True)
class TrainedChat:
    chat: Chat
    text: str
    """All that the template wrote."""
    replies: list[TrainedTurn]
    """One for each assistant turn that the record asks to have trained."""
    drops_calls: bool
    """The template knows nothing of this chat's tool calls."""


def as_trained(encoder: Encoder, body: Chat | Completion) -> TrainedChat:
    """The record after the template, the tokenizer and the loss mask, and before any cut."""
    rendered, sequence = encoder.renderer.render(body), encoder.encode_whole(body)
    tokens, chat = encoder.tokenize(rendered), body if isinstance(body, Chat) else _as_chat(body)
    messages = [message for message in chat.messages if message.role == "assistant" and message.trained]
    replies = []
    for message, span in zip(messages, rendered.replies, strict=True):
        start, end = _from_opening(span, rendered, encoder.renderer.reply_opening)
        places = tokens.overlapping((start, end)) if start < end else ()
        kept = [place for place in places if sequence.weights[place]]
        # A mask with no markers to go by takes a turn whole, and the record's own is not the trainer's doing.
        if (kept and rendered.generated is None) or message.masked_spans:
            kept = list(places)
        decoded, written = encoder.decode([tokens.ids[place] for place in kept]), rendered.text[start:end]
        start = max(start, tokens.starts[kept[0]]) if kept else start
        # A token at the edge may reach over white space that is not the reply's.
        text = written if decoded.strip() == written.strip() else decoded
        replies.append(TrainedTurn(message, text, rendered.text[max(0, start - LONGEST_OPENING) : start]))
    return TrainedChat(chat, rendered.text, replies, encoder.renderer.drops_calls(chat))


def _as_chat(body: Completion) -> Chat:
    messages = Message(role="user", content=body.prompt), Message(role="assistant", content=body.completion)
    return Chat(kind="chat", messages=messages)


def _from_opening(reply: Span, rendered: Rendered, opening: str) -> Span:
    """A reply that was found by its content, with whatever the template wrote before that."""
    start, end = reply
    header = opening.lstrip()
    after = max((stop for _, stop in [*rendered.replies, *rendered.untrained] if stop <= start), default=0)
    found = rendered.text.rfind(header, after, start) if header and start < end else -1
    return (found + len(header) if found >= 0 else start), end
