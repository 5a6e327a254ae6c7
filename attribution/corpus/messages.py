"""Messages as OpenAI, Anthropic, Bedrock, Gemini, ShareGPT and Inspect write them."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import TypeGuard

from attribution.core.errors import BadRecord, describe, suggestion
from attribution.core.settings import Trainer
from attribution.corpus.document import Message, Role, ToolCall
from attribution.corpus.fields import Fields, as_flag, as_json, as_list, as_structure, as_text, fold, names_of
from attribution.corpus.leftovers import left_on
from attribution.corpus.limits import load_json
from attribution.corpus.loss_flags import Span, doubts, loss_fields, take_trained_spans, take_weight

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
_MEDIA = ("image", "audio", "video", "file", "document", "inlinedata", "redacted")
_REASONING = ("reasoning", "reasoning_content", "thinking")
_THOUGHTS = (*_REASONING, "reasoning_text", "think", "thought")
_THINK_TAGS = re.compile(r"\s*<think>.*?</think>\s*", re.DOTALL)
_RESULT_PART_KEYS = {"text", "json", "image", "toolResult", "functionResponse"}


@dataclass
class _Content:
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)
    flags: dict[int, bool] = field(default_factory=dict)
    """Whether the text at each place is trained, where its part says."""
    separator: str = "\n"

    @property
    def text(self) -> str:
        return self.separator.join(self.texts)

    @property
    def trained_spans(self) -> list[Span]:
        spans = enumerate(pairwise(accumulate(map(len, self.texts), initial=0)))
        return [span for place, span in spans if self.flags.get(place, True)]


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
    unweighted = {"trained": False, "weight": None, "masked_spans": ()}
    return [it.model_copy(update=unweighted) if it.role == "assistant" else it for it in messages]


class MessageReader:
    """Reads one record's messages, and counts the images and other media that it leaves out."""

    def __init__(self, trainer: Trainer | None = None) -> None:
        self.trainer = trainer
        self.media = 0
        self.notices: list[str] = []

    def read(self, value: object) -> list[Message]:
        items = as_messages(value) or as_structure(value)
        if not isinstance(items, list):
            raise BadRecord(f"the messages should be a list, not {describe(items)}")
        messages: list[Message] = []
        for number, item in enumerate(items, 1):
            try:
                turns = self._exchange_of(item) or self._message(item)
                if messages and _goes_on_with_calls(messages[-1], item, turns[0]):
                    turns[0] = _joined(messages.pop(), turns[0])
                messages += turns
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
        if not system or (self.trainer and messages[:1] and messages[0].role == "system"):
            return messages  # Trainers let the conversation's own system turn win.
        first = Message(role="system", content=self._content(system).text)
        return [first, *messages] if first.content and messages[:1] != [first] else messages

    def _exchange_of(self, value: object) -> list[Message]:
        """A prompt with its reply, as ms-swift and XTuner list them. Empty if the value is anything else."""
        if isinstance(value, list) and len(value) == 2 and all(isinstance(it, str) for it in value):
            value = {"prompt": value[0], "completion": value[1]}
        if not isinstance(value, dict) or (fields := Fields(value, "an exchange")).present(*ROLE_KEYS):
            return []
        asked, said = fields.take_column("prompt"), fields.take(*names_of("completion"), "gpt", "bot")
        if asked is None or said is None:
            return []
        turns = self.read_as("user", asked) + self.read_as("assistant", said)
        turns = self.with_system(fields.take_column("system"), turns)
        self.notices += left_on(fields, "an exchange")
        return turns

    def _message(self, value: object) -> list[Message]:
        fields = Fields(value, "a message")
        speaker = _speaker(fields)
        role = _ROLES[speaker]
        said, call_id, name = fields.take(*CONTENT_KEYS), None, None
        if speaker in _CALLING_ROLES:
            contents = [self._calling(said) if said else _Content(calls=[self._call(fields)])]
        else:
            said = fields.take("output", "refusal") if said is None else said
            call_id, name = fields.take_text("tool_call_id", "call_id"), fields.take_text("name", "function")
            stretches = _between_results(said) if role == "assistant" and isinstance(said, list) else [said]
            contents = [self._result(it) if role == "tool" else self._content(it, role) for it in stretches]
        contents[-1].calls += self._calls(fields.take("tool_calls", "function_call"))
        if not isinstance(fields.peek(*_REASONING), bool):
            contents[0].thoughts += self._thoughts(fields.take(*_REASONING) or None)
        weight, detail = take_weight(fields, self.trainer, role), take_trained_spans(fields, self.trainer)
        left = list(left_on(fields, "a turn" if role == "assistant" else f"a {role} turn"))
        if left and contents == [self._content(None)] and not set(map(fold, fields.names)) & {*CONTENT_KEYS}:
            raise BadRecord(f"it has no content among its keys ({fields.listing()}). Add or rename one")
        self.notices += left + doubts(self.trainer, role, weight, detail)
        if speaker == "developer" and self.trainer == "trl":
            self.notices.append(
                "developer turns are read as system turns, which a template may write otherwise"
            )

        messages = []
        for content in contents:
            messages += content.results
            if content.texts or content.calls or content.thoughts or not content.results:
                spans = content.trained_spans if content.flags else detail
                message = Message(
                    role=role,
                    content=content.text,
                    tool_calls=tuple(content.calls),
                    tool_call_id=call_id,
                    name=name,
                    reasoning="\n".join(content.thoughts) or None,
                    **loss_fields(role, weight, spans, len(content.text)),
                )
                messages.append(message)
        return messages

    def _content(self, value: object, role: Role | None = None) -> _Content:
        """With a `role`, it is a turn's own content, whose parts may have loss flags."""
        content = _Content(separator="" if self.trainer else "\n")
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, dict):
                self._add_part(Fields(part, "a content part"), content, role)
            elif part is not None:
                content.texts.append(as_text(part, "the content"))
        if content.separator and len(content.texts) > 1:
            self.notices.append("text parts are joined by line breaks. If training did otherwise, join them")
        return content

    def _thoughts(self, value: object) -> list[str]:
        content = self._content(value)
        return content.thoughts + [content.text] * bool(content.texts)

    def _result(self, value: object) -> _Content:
        """What a tool returned, which may be any JSON."""
        parts = value if isinstance(value, list) else [value]
        if not isinstance(value, dict | list) or (parts and all(map(_is_result_part, parts))):
            return self._content(value)
        return _Content(texts=[_json_text(value)])

    def _calling(self, said: object) -> _Content:
        """A turn of calls. LLaMA-Factory keeps a thought before them, or any text around tagged calls."""
        if not isinstance(said := as_structure(said), str):
            return _Content(calls=self._calls(said))
        thought = tagged[0] if (tagged := _THINK_TAGS.match(said)) else ""
        pieces = re.split("</?tool_call>", said[len(thought) :])
        around, written = (pieces[::2], pieces[1::2]) if len(pieces) > 1 else ([], pieces)
        text = as_text(thought + "".join(filter(str.strip, around)), "the content")
        return _Content([text], calls=[call for piece in written for call in self._calls(piece)])

    def _add_part(self, part: Fields, content: _Content, role: Role | None) -> None:
        # Bedrock and Gemini name a part by its only key, the others by its `type`.
        typed = part.take("type")
        kind = fold(str(typed or next(iter(part.present(*part.names)), "")))
        if kind.endswith(("tooluse", "toolcall", "functioncall")):
            held = part.take(kind, "value")
            content.calls += [self._call(part)] if held is None else self._calls(held)
        elif kind.endswith(("toolresult", "functionresponse")):
            part = part if typed else Fields(part.take(kind), "a tool result")
            returned = self._result(part.take("content", "response")).text
            call_id, name = part.take_text("tool_use_id", "id"), part.take_text("name")
            content.results.append(Message(role="tool", content=returned, tool_call_id=call_id, name=name))
        elif typed == "data" or _is_set(part, "redacted") or any(medium in kind for medium in _MEDIA):
            self.media += 1
            return
        elif _is_set(part, "thought") or (kind in map(fold, _THOUGHTS) and (typed or kind != "thought")):
            content.thoughts += self._thoughts(part.take(*_THOUGHTS, *CONTENT_KEYS))
        elif kind == "json":
            content.texts.append(_json_text(part.take(kind)))
        elif keys := part.present("text", "content", "value", "refusal"):
            if role and (weight := take_weight(part, self.trainer, role, is_part=True)) is not None:
                content.flags[len(content.texts)] = bool(weight)
            if content.flags or keys[0] == "value":  # Only axolotl and LLaMA-Factory read these.
                content.separator = ""
            content.texts.append(as_text(part.take(keys[0]), "a content part's text"))
        elif kind not in ("cachepoint", "text"):
            raise BadRecord(
                f"the content has a part, {describe(typed or kind)}, that is not text, a tool call or an "
                "image. If the content is itself JSON, put it in quotes"
            )
        self.notices += left_on(part, "a content part")

    def _calls(self, value: object) -> list[ToolCall]:
        calls = []
        for fields in (Fields(call, "a tool call") for call in as_list(value)):
            calls.append(self._call(fields))
            self.notices += left_on(fields, "a tool call")
        return calls

    def _call(self, fields: Fields) -> ToolCall:
        """Arguments that are not a JSON object stay text: a malformed call may be what the model learnt."""
        call_id, written = fields.take_text("call_id", "id", "tool_use_id"), None
        if isinstance(fields.peek("function"), dict):
            return self._calls(fields.take("function"))[0].model_copy(update={"id": call_id})
        name = as_text(fields.take("name", "function"), "a tool call's name")
        arguments = fields.take("arguments", "input", "args", "parameters")
        if isinstance(arguments, list):
            arguments = _json_text(arguments)
        elif not isinstance(arguments, dict | None):
            arguments = as_text(arguments, "a tool call's arguments")
            with suppress(ValueError):
                if isinstance(parsed := load_json(arguments), dict):
                    arguments, written = parsed, arguments if self.trainer in (None, "trl") else None
        arguments = {} if arguments is None else as_json(arguments)
        return ToolCall(name=name, arguments=arguments, id=call_id, written=written)


def _json_text(value: object) -> str:
    return json.dumps(as_json(value), ensure_ascii=False)


def _speaker(fields: Fields) -> str:
    if (typed := fields.take(*ROLE_KEYS, "type")) is None:
        raise BadRecord(f"it has no role among its keys ({fields.listing()}). Add or rename one")
    if (speaker := fold(as_text(typed, "the role"))) not in _ROLES:
        hint = suggestion(speaker, _ROLES) or " Use system, user, assistant or tool"
        raise BadRecord(f"unknown role {describe(typed)}.{hint}")
    return speaker


def _goes_on_with_calls(before: Message, item: object, turn: Message) -> bool:
    """ms-swift and OpenAI's Responses list each call of a reply as an item of its own."""
    is_alike = (before.role, before.trained, before.weight) == (turn.role, turn.trained, turn.weight)
    if not is_alike or not isinstance(item, dict):
        return False
    return fold(str(Fields(item, "a message").peek(*ROLE_KEYS, "type"))) in _CALLING_ROLES


def _joined(first: Message, second: Message) -> Message:
    calls = first.tool_calls + second.tool_calls
    return first.model_copy(update={"content": first.content + second.content, "tool_calls": calls})


def _is_result_part(value: object) -> bool:
    if isinstance(value, dict) and "type" in value:
        return value["type"] in ("text", "image", "image_url", "document", "tool_result")
    return isinstance(value, dict) and len(value) == 1 and value.keys() <= _RESULT_PART_KEYS


def _between_results(parts: list[object]) -> list[object]:
    """A server's tool answers in the middle of a reply, and the reply then goes on as another turn."""
    kinds = (str(part.get("type")) if isinstance(part, dict) else "" for part in parts)
    cuts = [place for place, kind in enumerate(kinds) if place and kind.endswith("_tool_result")]
    return [parts[start:end] for start, end in pairwise([0, *cuts, len(parts)])]


def _is_set(part: Fields, name: str) -> bool:
    """Takes the key if it is true or false."""
    return str(part.peek(name)).lower() in ("true", "false") and as_flag(part.take(name), name)
