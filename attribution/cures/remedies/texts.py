"""Reads and replaces the text of a document's turns."""

from collections.abc import Mapping, Sequence

from attribution.corpus.document import Body, Chat, Completion, Document, Parts, PlainText
from attribution.cures.remedies.remedy import cannot_change


def texts_of(body: Body) -> list[str]:
    """Returns the text of each turn, without its tool calls."""
    return [it.content for it in body.messages] if isinstance(body, Chat) else [it.text for it in body.turns]


def replies_in(body: Body) -> dict[int, str]:
    """Returns the assistant's replies by turn index. Plain text counts as one reply."""
    turns = enumerate(zip(body.turns, texts_of(body), strict=True))
    return {place: text for place, (turn, text) in turns if turn.role in ("assistant", None)}


def with_texts(body: Body, texts: Mapping[int, str]) -> Body:
    new = [texts.get(place, old) for place, old in enumerate(texts_of(body))]
    if isinstance(body, Chat):
        messages = (
            it.model_copy(update={"content": text}) for it, text in zip(body.messages, new, strict=True)
        )
        return body.model_copy(update={"messages": tuple(messages)})
    names = ["prompt", "completion"] if isinstance(body, Completion) else ["text"]
    return body.model_copy(update=dict(zip(names, new, strict=True)))


def with_replies(document: Document, replies: Sequence[Mapping[int, str]]) -> Parts:
    """Returns the parts with new replies, given for each part by turn index. Rejected parts are unchanged."""
    parts = []
    for part, new in zip(document.parts, replies, strict=True):
        body = part.body
        if new and part.sign > 0:
            if not isinstance(body, Chat | Completion | PlainText):
                raise cannot_change(document, "it holds token ids, and no text to change")
            if isinstance(body, Chat) and any(body.messages[place].masked_spans for place in new):
                raise cannot_change(document, "a change would move its reply from under its loss mask")
            part = part.model_copy(update={"body": with_texts(body, new)})
        parts.append(part)
    return tuple(parts)
