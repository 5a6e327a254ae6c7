"""Messages and tools as OpenAI, Anthropic, Bedrock, Gemini, ShareGPT and Inspect write them."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from attribution.core.errors import BadRecord, describe, suggestion
from attribution.corpus.document import Message, Role, ToolCall
from attribution.corpus.fields import Fields, as_flag, as_json, as_structure, as_text, fold
from attribution.corpus.limits import load_json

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
_RESULT_PART_KEYS = {"text", "json", "image", "toolResult", "functionResponse"}


@dataclass
class _Content:
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)


def is_message(value: object) -> bool:
    role = Fields(value, "a message").peek(*ROLE_KEYS) if isinstance(value, dict) else None
    return isinstance(role, str) and fold(role) in _ROLES


def as_messages(value: object) -> list[object] | None:
    """The messages in a field that may hold either text or a conversation."""
    if isinstance(value, str) and not _HOLDS_MESSAGES.match(value):
        return None
    value = as_structure(value)
    if isinstance(value, dict):
        messages = [value] if is_message(value) else value.get("messages")
        return messages if isinstance(messages, list) else None
    return value if is_conversation(value) else None


def is_conversation(value: object) -> TypeGuard[list[object]]:
    return isinstance(value, list) and any(map(is_message, value[:1]))


def untrained(messages: Iterable[Message]) -> list[Message]:
    """The same messages, with the assistant's turns kept out of the loss."""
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

    def read_dialogue(self, text: str, speaker: re.Pattern[str], trim: bool = False) -> list[Message]:
        """The messages in a text, each of which starts at a match of `speaker`, whose group is the role."""
        _, *pieces = speaker.split(text)
        turns = zip(pieces[::2], pieces[1::2], strict=True)
        return self.read([{"role": role, "content": said.strip() if trim else said} for role, said in turns])

    def with_system(self, system: object, messages: list[Message]) -> list[Message]:
        """Puts a system prompt that was kept beside the messages in front of them."""
        if _SYSTEM_BLOCKS.match(system if isinstance(system, str) else ""):
            system = as_structure(system)
        if isinstance(system, dict):
            system = Fields(system, "the system prompt").peek(*CONTENT_KEYS)
        first = Message(role="system", content="\n".join(self._content(system).texts))
        return [first, *messages] if first.content and messages[:1] != [first] else messages

    def _message(self, value: object) -> list[Message]:
        fields = Fields(value, "a message")
        speaker = _speaker(fields)
        role = _ROLES[speaker]
        if speaker in _CALLING_ROLES:
            calls = _tool_calls(fields.take(*CONTENT_KEYS) or value)
            return [Message(role=role, tool_calls=tuple(calls), trained=_is_trained(fields))]

        said = fields.take(*CONTENT_KEYS, "output", "refusal")
        content = self._result(said) if role == "tool" else self._content(said)
        content.calls += _tool_calls(fields.take("tool_calls", "function_call"))
        if thought := fields.take_text("reasoning", "reasoning_content", "thinking"):
            content.thoughts.append(thought)
        if said is None and not content.calls and not content.thoughts:
            raise BadRecord(f"it has no content among its keys ({fields.listing()}). Add or rename one")
        if content.results and not content.texts and not content.calls:
            return content.results
        message = Message(
            role=role,
            content="\n".join(content.texts),
            tool_calls=tuple(content.calls),
            tool_call_id=fields.take_text("tool_call_id", "call_id"),
            name=fields.take_text("name", "function"),
            reasoning="\n".join(content.thoughts) or None,
            trained=role != "assistant" or _is_trained(fields),
        )
        return [*content.results, message]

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
        return _Content(texts=[_json_text(value)])

    def _add_part(self, part: Fields, content: _Content) -> None:
        # Bedrock and Gemini name a part by its only key, the others by its `type`.
        typed = part.take("type")
        kind = fold(str(typed or next(iter(part.present(*part.names)), "")))
        if kind in ("tooluse", "toolcall", "functioncall"):
            content.calls += _tool_calls(part.rest() if typed else part.take(kind))
        elif kind in ("toolresult", "functionresponse"):
            result = part if typed else Fields(part.take(kind), "a tool result")
            returned = "\n".join(self._result(result.take("content", "response")).texts)
            call_id, name = result.take_text("tool_use_id", "id"), result.take_text("name")
            content.results.append(Message(role="tool", content=returned, tool_call_id=call_id, name=name))
        elif kind in ("thinking", "reasoning", "reasoningcontent") or part.peek("thought") is True:
            thought = part.take(kind, "text")
            while isinstance(thought, dict):
                thought = Fields(thought, "reasoning").take("reasoning_text", "text")
            content.thoughts.append(as_text(thought or "", "reasoning"))
        elif kind == "json":
            content.texts.append(_json_text(part.take(kind)))
        elif any(medium in kind for medium in _MEDIA):
            self.media += 1
        elif (text := part.take("text", "content", "value", "refusal")) is not None:
            content.texts.append(as_text(text, "a content part's text"))
        elif kind != "cachepoint":
            raise BadRecord(
                f"the content has a part, {describe(typed or kind)}, that is not text, a tool call or an "
                "image. If the content is itself JSON, put it in quotes"
            )


def read_tools(value: object) -> tuple[dict[str, Any], ...]:
    """Tool definitions, from each vendor's shape to the one that chat templates expect."""
    tools: list[dict[str, Any]] = []
    for tool in as_json(_as_list(value)):
        group = Fields(tool, "a tool definition").take("tools", "function_declarations")
        tools.extend([_as_function(tool)] if group is None else read_tools(group))
    return tuple(tools)


def _as_function(tool: dict[str, Any]) -> dict[str, Any]:
    function = tool.get("toolSpec", tool)
    if not isinstance(function, dict) or "name" not in function or tool.get("type", "function") != "function":
        return tool
    function = {key: value for key, value in function.items() if key != "type"}
    if "input_schema" in function:
        function["parameters"] = function.pop("input_schema")
    if isinstance(function.get("inputSchema"), dict):
        schema = function.pop("inputSchema")
        function["parameters"] = schema.get("json", schema)
    return {"type": "function", "function": function}


def _tool_calls(value: object) -> list[ToolCall]:
    return [_tool_call(Fields(call, "a tool call")) for call in _as_list(value)]


def _tool_call(fields: Fields) -> ToolCall:
    """Arguments that are not a JSON object stay text: a malformed call may be what the model learnt."""
    call_id = fields.take_text("call_id", "id", "tool_use_id")
    if isinstance(fields.peek("function"), dict):
        fields = Fields(fields.take("function"), "a tool call")
    name = as_text(fields.take("name", "function"), "a tool call's name")
    arguments = fields.take("arguments", "input", "args", "parameters")
    if isinstance(arguments, list):
        arguments = _json_text(arguments)
    elif not isinstance(arguments, dict | None):
        arguments = as_text(arguments, "a tool call's arguments")
        with suppress(ValueError):
            arguments = parsed if isinstance(parsed := load_json(arguments), dict) else arguments
    return ToolCall(name=name, arguments={} if arguments is None else as_json(arguments), id=call_id)


def _as_list(value: object) -> list[object]:
    if isinstance(value := as_structure(value), list):
        return [as_structure(item) for item in value]
    return [] if value in (None, "") else [value]


def _json_text(value: object) -> str:
    return json.dumps(as_json(value), ensure_ascii=False)


def _speaker(fields: Fields) -> str:
    if (typed := fields.take(*ROLE_KEYS, "type")) is None:
        raise BadRecord(f"it has no role among its keys ({fields.listing()}). Add or rename one")
    if (speaker := fold(as_text(typed, "the role"))) not in _ROLES:
        hint = suggestion(speaker, _ROLES) or " Use system, user, assistant or tool"
        raise BadRecord(f"unknown role {describe(typed)}.{hint}")
    return speaker


def _is_result_part(value: object) -> bool:
    if isinstance(value, dict) and "type" in value:
        return value["type"] in ("text", "image", "image_url", "document", "tool_result")
    return isinstance(value, dict) and len(value) == 1 and value.keys() <= _RESULT_PART_KEYS


def _is_trained(fields: Fields) -> bool:
    if fields.peek("train_detail"):
        raise BadRecord("train_detail masks part of a turn; index the prepared input_ids and labels instead")
    if (masked := fields.take("masked")) is not None:
        return not as_flag(masked, "masked")
    flag = fields.take("weight", "trained", "train", "training", "loss")
    return flag is None or as_flag(flag, "the turn's weight")
