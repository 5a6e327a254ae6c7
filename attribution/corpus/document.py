"""A training document, in the one shape that every file format is read into.

These models are stored as JSON in every build and hashed into `content_hash`. Fields at their default
are left out of both, so a new field with a default changes no stored document.
"""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal

import xxhash
from pydantic import Field, TypeAdapter

from attribution.core.frozen import Frozen

IGNORED_LABEL = -100

Role = Literal["system", "user", "assistant", "tool"]


class ToolCall(Frozen):
    name: str
    arguments: dict[str, Any] | str
    id: str | None = None
    written: str | None = None
    """The arguments as the record spelt them, if that was as a string of JSON."""

    @property
    def text(self) -> str:
        return json.dumps({"name": self.name, "arguments": self.arguments}, ensure_ascii=False)


class Message(Frozen):
    role: Role
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    name: str | None = None
    reasoning: str | None = None
    trained: bool = True
    """False keeps an assistant turn out of the loss, as OpenAI's `weight: 0` does."""
    weight: float | None = None
    """The record's own weight on this turn's loss, where it is neither 0 nor the usual one for the role."""
    masked_spans: tuple[tuple[int, int], ...] = ()
    """Stretches of `content`, in characters, that the record keeps out of the loss."""

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.content, *(call.text for call in self.tool_calls)]))


@dataclass(frozen=True)
class Turn:
    """Text with its speaker, who is None for plain text. Retrieval embeds these."""

    role: Role | None
    text: str


class Chat(Frozen):
    """A conversation, rendered with the model's chat template."""

    kind: Literal["chat"]
    messages: tuple[Message, ...]
    tools: tuple[dict[str, Any], ...] = ()
    template_arguments: dict[str, Any] = Field(default_factory=dict)
    """The record's own, which win over the corpus's."""

    @property
    def turns(self) -> list[Turn]:
        return [Turn(message.role, message.text) for message in self.messages]


class Completion(Frozen):
    """One exchange: a chat where the model has a template and the prompt is not already rendered."""

    kind: Literal["completion"]
    prompt: str
    completion: str

    @property
    def turns(self) -> list[Turn]:
        return [Turn("user", self.prompt), Turn("assistant", self.completion)]


class PlainText(Frozen):
    """Text that is trained on whole."""

    kind: Literal["text"]
    text: str

    @property
    def turns(self) -> list[Turn]:
        return [Turn(None, self.text)]


class Tokens(Frozen):
    """Ids that a trainer prepared, used as they are. `labels` are unshifted, with -100 outside the loss."""

    kind: Literal["tokens"]
    input_ids: tuple[int, ...]
    labels: tuple[int, ...]
    text: str
    """The ids decoded, for search."""

    @property
    def is_relabelled(self) -> bool:
        pairs = zip(self.input_ids, self.labels, strict=True)
        return any(label not in (token, IGNORED_LABEL) for token, label in pairs)

    @property
    def turns(self) -> list[Turn]:
        return [Turn(None, self.text)]


Body = Annotated[Chat | Completion | PlainText | Tokens, Field(discriminator="kind")]


class Part(Frozen):
    """One sequence of a document. A document's loss is the signed sum of its parts' losses."""

    body: Body
    sign: Literal[1, -1] = 1
    """-1 for what training pushed away from: a rejected reply, or an undesirable KTO one."""


Parts = tuple[Part, ...]
_PARTS = TypeAdapter(Parts)
_SPELLINGS: Any = {"__all__": {"body": {"messages": {"__all__": {"tool_calls": {"__all__": {"written"}}}}}}}


def parts_from_json(stored: str) -> Parts:
    return _PARTS.validate_json(stored)


def turns_to_text(turns: list[Turn]) -> str:
    return "\n".join(f"{turn.role}: {turn.text}" if turn.role else turn.text for turn in turns)


@dataclass(frozen=True)
class Document:
    """One record of a corpus."""

    parts: Parts
    source: str
    """The record's own `source` field, else its file's name."""
    file: str
    record: int
    """Its place among the records of the file, from 1."""
    own_id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    images: int = 0
    """How many images, and other parts that are not text, were left out."""

    @cached_property
    def content(self) -> str:
        return _PARTS.dump_json(self.parts, exclude_defaults=True).decode()

    @cached_property
    def content_hash(self) -> str:
        """Leaves out `ToolCall.written`, so that how a call's JSON is spaced changes no stored key."""
        return xxhash.xxh3_128_hexdigest(
            _PARTS.dump_json(self.parts, exclude_defaults=True, exclude=_SPELLINGS)
        )

    @property
    def given_id(self) -> str:
        """Its `doc_id`, before a build adds a suffix to repeats."""
        return self.own_id or self.content_hash[:16]

    @property
    def text(self) -> str:
        texts = [turns_to_text(part.body.turns) for part in self.parts]
        if all(part.sign > 0 for part in self.parts):
            return "\n\n".join(texts)
        labels = ["[chosen]" if part.sign > 0 else "[rejected]" for part in self.parts]
        return "\n\n".join(f"{label}\n{text}" for label, text in zip(labels, texts, strict=True))
