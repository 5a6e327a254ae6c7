"""Has a chat model rewrite the blamed replies."""

from collections.abc import Mapping
from dataclasses import dataclass

from attribution.core.errors import InputError
from attribution.corpus.document import Document, Parts
from attribution.cures.complaint import Complaint
from attribution.cures.remedies.remedy import Remedy
from attribution.cures.remedies.texts import replies_in, with_replies
from attribution.models.chat import ChatModel

REQUEST = (
    "A reply in a training set teaches a model this fault: {fault}\n\n"
    "Message: {message}\n\nReply: {reply}\n\n"
    "Rewrite the reply without the fault, and change nothing else. Give only the new reply."
)
SPARE_TOKENS = 64


@dataclass(frozen=True)
class Rewrite(Remedy):
    replacements: Mapping[str, str]
    description: str
    name, arm, corrects = "edit", "edited", True

    def apply(self, document: Document) -> Parts:
        return with_replies(document, self.replacements)


def rewrite_replies(complaint: Complaint, writer: ChatModel) -> Rewrite:
    """A rewriting that is empty, or still shows the behaviour, is not used."""
    report, matcher, asked = complaint.run.report, complaint.matcher, {}
    for document in filter(complaint.is_accused, complaint.documents()):
        body = document.parts[0].body
        for place in complaint.blamed_turns(document):
            if reply := replies_in(body).get(place):
                asked[reply] = body.turns[place - 1].text if place else ""
    fault = report.description or report.title or f"replies {matcher.description}"
    requests = [REQUEST.format(fault=fault, message=message, reply=reply) for reply, message in asked.items()]
    # No tokenizer needs more than a token a byte, so a reply of the same length is never cut off.
    tokens = max((len(reply.encode()) for reply in asked), default=0) + SPARE_TOKENS
    answers = complaint.remembered(
        list[str], [writer.name, requests], lambda: [it.strip() for it in writer.answer(requests, tokens)]
    )
    pairs = zip(asked, answers, strict=True)
    if not (new := {old: it for old, it in pairs if it and not matcher.matches(asked[old], it)}):
        raise InputError(f"{writer.name} rewrote no reply without the behaviour. Give another --writer.")
    return Rewrite(new, f"with the blamed replies rewritten by {writer.name}")
