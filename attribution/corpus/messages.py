"""Messages as OpenAI, Anthropic, Bedrock, Gemini, ShareGPT and Inspect write them."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from attribution.corpus.document import Message, Role, ToolCall
from attribution.corpus.fields import (
    Fields,
    as_flag,
    as_json,
    as_optional_text,
    as_structure,
    as_text,
    describe,
    fold,
    suggestion,
)
from attribution.corpus.limits import BadRecord
from attribution.corpus.tools import read_tool_calls

ROLE_KEYS = ("role", "from", "speaker", "author")
CONTENT_KEYS = ("content", "value", "text", "parts")

_CALLING_ROLES = ("functioncall", "toolcall")
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai", "bing", "bard"), "assistant"),
    **dict.fromkeys(_CALLING_ROLES, "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "toolresponse"), "tool"),
    **dict.fromkeys(("functionresponse", "functioncalloutput"), "tool"),
}
# A table's cell may hold messages as JSON. A reply that merely is JSON must stay text.
_HOLDS_MESSAGES = re.compile(
    r"""\s*+[\[{](?=.*?["'](role|from)["']\s*:)(?=.*?["'](content|value|parts|text|tool_calls)["']\s*:)""",
    re.DOTALL | re.IGNORECASE,
)
# Bedrock's and Gemini's system prompts, as a table's cell holds them.
_SYSTEM_BLOCKS = re.compile(r"""\[\]$|\[\{["'](text|type)["']:|\{["']parts["']:""")
_MEDIA = ("image", "audio", "video", "file", "document", "inlinedata", "redactedthinking")


@dataclass
class _Content:
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.texts)


def is_message(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    role = Fields(value, "a message").peek(*ROLE_KEYS)
    return isinstance(role, str) and fold(role) in _ROLES


def as_messages(value: object) -> list[object] | None:
    """The messages in a field that may hold either text or a conversation."""
    if isinstance(value, str) and not _HOLDS_MESSAGES.match(value):
        return None
    value = as_structure(value)
    if isinstance(value, dict):
        if is_message(value):
            return [value]
        wrapped = value.get("messages")
        return wrapped if isinstance(wrapped, list) else None
    return value if isinstance(value, list) and value and is_message(value[0]) else None


def untrained(messages: Iterable[Message]) -> list[Message]:
    """The same messages as context only."""
    return [
        message.model_copy(update={"trained": False}) if message.role == "assistant" else message
        for message in messages
    ]


class MessageReader:
    """Reads one record's messages, and counts the images and other media that it leaves out."""

    def __init__(self) -> None:
        self.media = 0

    def read(self, value: object) -> list[Message]:
        items = as_messages(value) or as_structure(value)
        if not isinstance(items, list):
            raise BadRecord(f"the messages should be a list, not {describe(items)}")
        messages: list[Message] = []
        for number, item in enumerate(items, 1):
            try:
                messages += self._message(item)
            except BadRecord as error:
                raise BadRecord(f"message {number}: {error}") from None
        return messages

    def read_as(self, role: Role, value: object) -> list[Message]:
        """A field that holds messages, or else what one speaker said."""
        if messages := as_messages(value):
            return self.read(messages)
        if isinstance(value, list) and not all(isinstance(part, dict) for part in value):
            raise BadRecord(f"the {role}'s turn should be text or messages, not a list of other values")
        return self._message({"role": role, "content": value})

    def with_system(self, system: object, messages: list[Message]) -> list[Message]:
        """Puts a system prompt that was kept beside the messages in front of them."""
        if _SYSTEM_BLOCKS.match(system if isinstance(system, str) else ""):
            system = as_structure(system)
        if isinstance(system, dict):
            system = Fields(system, "the system prompt").peek(*CONTENT_KEYS)
        first = Message(role="system", content=self._content(system).text)
        return [first, *messages] if first.content and messages[:1] != [first] else messages

    def _message(self, value: object) -> list[Message]:
        fields = Fields(value, "a message")
        speaker = self._speaker(fields)
        role = _ROLES[speaker]
        if speaker in _CALLING_ROLES:
            calls = read_tool_calls(fields.take(*CONTENT_KEYS) or value)
            return [Message(role=role, tool_calls=tuple(calls), trained=_is_trained(fields))]

        said = fields.take(*CONTENT_KEYS, "output", "refusal")
        content = self._result(said) if role == "tool" else self._content(said)
        content.calls += read_tool_calls(fields.take("tool_calls", "function_call"))
        if thought := as_optional_text(
            fields.take("reasoning", "reasoning_content", "thinking"), "reasoning"
        ):
            content.thoughts.append(thought)
        if said is None and not content.calls and not content.thoughts:
            raise BadRecord(_missing("content", fields))
        if content.results and not content.texts and not content.calls:
            return content.results
        message = Message(
            role=role,
            content=content.text,
            tool_calls=tuple(content.calls),
            tool_call_id=as_optional_text(fields.take("tool_call_id", "call_id"), "tool_call_id"),
            name=as_optional_text(fields.take("name", "function"), "name"),
            reasoning="\n".join(content.thoughts) or None,
            trained=role != "assistant" or _is_trained(fields),
        )
        return [*content.results, message]

    def _speaker(self, fields: Fields) -> str:
        typed = fields.take(*ROLE_KEYS, "type")
        if typed is None:
            raise BadRecord(_missing("role", fields))
        speaker = fold(as_text(typed, "the role"))
        if speaker not in _ROLES:
            hint = suggestion(speaker, _ROLES) or " Use system, user, assistant or tool"
            raise BadRecord(f"unknown role {describe(typed)}.{hint}")
        return speaker

    def _content(self, value: object) -> _Content:
        content = _Content()
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, dict):
                self._add_part(Fields(part, "a content part"), content)
            elif part is not None:
                content.texts.append(as_text(part, "the content"))
        return content

    def _result(self, value: object) -> _Content:
        """What a tool returned, which may be any JSON."""
        parts = value if isinstance(value, list) else [value]
        if not isinstance(value, dict | list) or (parts and all(map(_is_result_part, parts))):
            return self._content(value)
        return _Content(texts=[json.dumps(as_json(value), ensure_ascii=False)])

    def _add_part(self, part: Fields, content: _Content) -> None:
        # Bedrock and Gemini name a part by its only key, the others by its `type`.
        typed = part.take("type")
        kind = fold(str(typed or next(iter(part.present(*part.names)), "")))
        body = part if typed else None
        if kind in ("tooluse", "toolcall", "functioncall"):
            content.calls += read_tool_calls(part.rest() if body else part.take(kind))
        elif kind in ("toolresult", "functionresponse"):
            body = body or Fields(part.take(kind), "a tool result")
            result = Message(
                role="tool",
                content=self._result(body.take("content", "response")).text,
                tool_call_id=as_optional_text(body.take("tool_use_id", "id"), "a tool result's id"),
                name=as_optional_text(body.take("name"), "a tool's name"),
            )
            content.results.append(result)
        elif kind in ("thinking", "reasoning", "reasoningcontent") or part.peek("thought") is True:
            thought = part.take(kind, "text")
            while isinstance(thought, dict):
                thought = Fields(thought, "reasoning").take("reasoning_text", "text")
            content.thoughts.append(as_text(thought or "", "reasoning"))
        elif kind == "json":
            content.texts.append(json.dumps(as_json(part.take(kind)), ensure_ascii=False))
        elif any(medium in kind for medium in _MEDIA):
            self.media += 1
        elif (text := part.take("text", "content", "value", "refusal")) is not None:
            content.texts.append(as_text(text, "a content part's text"))
        elif kind != "cachepoint":
            raise BadRecord(
                f"the content has a part, {describe(typed or kind)}, that is not text, a tool call or an "
                "image. If the content is itself JSON, put it in quotes"
            )


def _is_result_part(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    if "type" in value:
        return value["type"] in ("text", "image", "image_url", "document", "tool_result")
    return len(value) == 1 and next(iter(value)) in (
        "text",
        "json",
        "image",
        "toolResult",
        "functionResponse",
    )


def _is_trained(fields: Fields) -> bool:
    if fields.peek("train_detail"):
        raise BadRecord("train_detail masks part of a turn; index the prepared input_ids and labels instead")
    if (masked := fields.take("masked")) is not None:
        return not as_flag(masked, "masked")
    flag = fields.take("weight", "trained", "train", "training", "loss")
    return flag is None or as_flag(flag, "the turn's weight")


def _missing(key: str, fields: Fields) -> str:
    for name in fields.rest():
        if fold(name) != key and (hint := suggestion(name, [key])):
            return f"unknown key {name!r}.{hint}"
    return f"it has no {key}"
