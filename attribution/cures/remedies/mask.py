"""Takes the blamed turns out of the loss, and keeps the rest of each conversation."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from attribution.corpus.containers import format_of
from attribution.corpus.document import Chat, Document, Message, Part, Parts
from attribution.corpus.messages import untrained
from attribution.corpus.sources import is_hub_name
from attribution.cures.remedies.remedy import Remedy, cannot_change


@dataclass(frozen=True)
class Mask(Remedy):
    blamed_turns: Callable[[Document], Collection[int]]
    may_flag: bool
    """Whether the trainer is taken to obey `weight: 0`. If not, the turn's exchange is cut out."""
    name, arm, description = "mask", "masked", "with the blamed turns out of the loss"

    def apply(self, document: Document) -> Parts | None:
        body, blamed = document.parts[0].body, self.blamed_turns(document)
        if not isinstance(body, Chat) or document.parts != (Part(body=body),):
            raise cannot_change(document, "it is not one conversation, so it has no turn to mask")
        if self.may_flag and not is_hub_name(document.file) and format_of(Path(document.file)) == "text":
            messages = [untrained([it])[0] if n in blamed else it for n, it in enumerate(body.messages)]
        else:
            messages = _without(body.messages, blamed)
        if not any(message.role == "assistant" for message in messages):
            return None
        return (Part(body=body.model_copy(update={"messages": tuple(messages)})),)


def _without(messages: Sequence[Message], blamed: Collection[int]) -> list[Message]:
    """Removes each blamed turn's whole exchange, from one user turn to the next, so roles still alternate."""
    spoken = [place for place, message in enumerate(messages) if message.role != "system"]
    starts = [place for place in spoken if place == spoken[0] or messages[place].role == "user"]
    exchanges = (range(*ends) for ends in pairwise([*starts, len(messages)]))
    gone = {place for it in exchanges if any(turn in it for turn in blamed) for place in it}
    return [message for place, message in enumerate(messages) if place not in gone]
