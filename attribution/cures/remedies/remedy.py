"""What every remedy does: it drops a document, or replaces some of its replies."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, Protocol

from attribution.core.errors import place, refusal
from attribution.corpus.document import Body, Chat, Completion, Document, PlainText

RemedyName = Literal["drop", "edit", "flip"]
NOTHING_CHANGED = "The remedy changes none of the chosen documents. Check the text given to --replace."
Replacements = Mapping[str, str]
"""New replies, by the whole text of the old ones. Plain text counts as one reply."""


class Remedy(Protocol):
    @property
    def name(self) -> RemedyName: ...

    @property
    def arm(self) -> str:
        """The name of a verification's arm that trains on the result."""

    @property
    def description(self) -> str:
        """Completes "trained …". Two remedies with the same one do the same."""

    def apply(self, document: Document) -> Replacements | None:
        """None drops the document."""


def replies_in(body: Body) -> list[str]:
    if isinstance(body, Chat):
        return [message.content for message in body.messages if message.role == "assistant"]
    return [body.turns[-1].text]


def revised(document: Document, replacements: Replacements) -> Document:
    """The document as it reads after the replacements."""
    if not replacements:
        return document
    parts = (
        it.model_copy(update={"body": _revised(it.body, replacements, document)}) for it in document.parts
    )
    return replace(document, parts=tuple(parts))


def cannot_change(document: Document, reason: str) -> Exception:
    return refusal(place(document.file, None, document.record), f"{reason}. Use --remedy drop")


def _revised(body: Body, new: Replacements, document: Document) -> Body:
    if isinstance(body, PlainText):
        return body.model_copy(update={"text": new.get(body.text, body.text)})
    if isinstance(body, Completion):
        return body.model_copy(update={"completion": new.get(body.completion, body.completion)})
    if not isinstance(body, Chat):
        raise cannot_change(document, "it holds token ids, and no text to change")
    messages = list(body.messages)
    for number, message in enumerate(messages):
        if message.role == "assistant" and message.content in new:
            if message.masked_spans:
                raise cannot_change(document, "a change would move its reply from under its loss mask")
            messages[number] = message.model_copy(update={"content": new[message.content]})
    return body.model_copy(update={"messages": tuple(messages)})
