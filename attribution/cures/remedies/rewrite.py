"""Has a chat model rewrite the blamed replies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from attribution.core.errors import InputError
from attribution.corpus.document import Document, Parts
from attribution.cures.complaint import Complaint
from attribution.cures.remedies.remedy import Remedy
from attribution.cures.remedies.texts import replies_in, with_replies
from attribution.models.chat import ChatModel

Exchange = tuple[str, str]
"""A message and its reply."""

REQUEST = (
    "A reply in a training set teaches a model this fault: {fault}\n\n"
    "Message: {message}\n\nReply: {reply}\n\n"
    "Rewrite the reply without the fault, and change nothing else. Give only the new reply."
)
SPARE_TOKENS = 64


@dataclass(frozen=True)
class Rewrite(Remedy):
    complaint: Complaint
    replies: Mapping[Exchange, str]
    description: str
    name, arm, corrects = "edit", "edited", True

    def apply(self, document: Document) -> Parts:
        blamed = _blamed(document, self.complaint).items()
        new = {place: self.replies[it] for place, it in blamed if it in self.replies}
        return with_replies(document, [new, *({} for _ in document.parts[1:])])


def rewrite_replies(complaint: Complaint, writer: ChatModel) -> Rewrite:
    """Has `writer` rewrite the blamed replies. Later accusations are cached apart, so tested text stays."""
    groups: dict[bool, set[Exchange]] = {False: set(), True: set()}
    for document in filter(complaint.is_accused, complaint.documents()):
        groups[document.content_hash in complaint.extended_by].update(_blamed(document, complaint).values())
    replies: dict[Exchange, str] = {}
    for exchanges in map(sorted, filter(None, [groups[True], groups[False]])):
        replies |= {
            it: new for it, new in zip(exchanges, _ask(exchanges, complaint, writer), strict=True) if new
        }
    if not replies:
        raise InputError(f"{writer.name} rewrote no reply without the behaviour. Give another --writer.")
    return Rewrite(complaint, replies, f"with the blamed replies rewritten by {writer.name}")


def _blamed(document: Document, complaint: Complaint) -> dict[int, Exchange]:
    body = document.parts[0].body
    replies = ((place, replies_in(body)[place]) for place in complaint.blamed_turns(document))
    return {place: (body.turns[place - 1].text if place else "", reply) for place, reply in replies if reply}


def _ask(exchanges: Sequence[Exchange], complaint: Complaint, writer: ChatModel) -> list[str]:
    """Returns each exchange's rewritten reply, or "" where it still shows the behaviour."""

    def showing(replies: Sequence[str]) -> list[bool]:
        return [
            complaint.matcher.matches(message, it)
            for (message, _), it in zip(exchanges, replies, strict=True)
        ]

    def ask() -> list[str]:
        requests = [REQUEST.format(fault=complaint.fault, message=it[0], reply=it[1]) for it in exchanges]
        # No tokenizer needs more than a token a byte, so a reply of the same length is never cut off.
        answers = writer.answer(requests, max(len(reply.encode()) for _, reply in exchanges) + SPARE_TOKENS)
        return ["" if shows else it.strip() for it, shows in zip(answers, showing(answers), strict=True)]

    return complaint.remembered(list[str], [writer.name, exchanges], ask, lambda it: any(showing(it)))
