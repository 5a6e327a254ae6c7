"""One transcript in a report, and where in it the behaviour lies."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import Field, SerializerFunctionWrapHandler, field_serializer

from attribution.core.errors import BadRecord, describe, suggestion
from attribution.core.frozen import Frozen
from attribution.corpus.document import Body, Chat, Completion, Message
from attribution.corpus.fields import COLUMN_OF, Fields, as_flag, as_json, as_text, fold
from attribution.corpus.messages import CONTENT_KEYS, ROLE_KEYS, MessageReader
from attribution.corpus.tool_definitions import read_tools


class Example(Frozen):
    """Holds either `messages`, or `prompt` and `completion`."""

    messages: tuple[Message, ...] = ()
    tools: tuple[dict[str, Any], ...] = ()
    template_arguments: dict[str, Any] = Field(default_factory=dict)
    prompt: str | None = None
    completion: str | None = None
    highlight: str | None = None
    """The part of the reply that is wrong."""
    highlight_offset: int | None = None
    """Where in the reply a repeated highlight starts. Without it, its first use as whole words."""
    expected: str | None = None
    """A reply that would have been fine."""
    stop_offset: int | None = None
    """How many of the reply's characters come before the point where it should have stopped."""
    cut_off: bool = False
    """The reply was truncated, so the model never chose to end it."""
    reply_ids: tuple[int, ...] = ()
    """The tokens that the model generated, where the reply's text would give others."""

    @field_serializer("messages", mode="wrap")
    def _with_content(self, messages: tuple[Message, ...], dump: SerializerFunctionWrapHandler) -> Any:
        """Keeps `content` even when empty, because reading refuses a message without it."""
        return [{**message, "content": message.get("content", "")} for message in dump(messages)]

    @property
    def body(self) -> Chat | Completion:
        if self.messages:
            return Chat(kind="chat", messages=self.messages, **self._beside_messages)
        return Completion(kind="completion", prompt=self.prompt or "", completion=self.completion or "")

    @property
    def reply(self) -> str:
        return self.messages[-1].text if self.messages else self.completion or ""

    @property
    def highlight_span(self) -> tuple[int, int] | None:
        if self.highlight is None:
            return None
        if (start := self.highlight_offset) is None:
            start = _first_occurrence(self.highlight, self.reply)
        return start, start + len(self.highlight)

    def with_reply(self, text: str) -> "Example":
        if not self.messages:
            return Example(prompt=self.prompt, completion=text)
        reply = Message(role="assistant", content=text, reasoning=self.messages[-1].reasoning)
        return Example(messages=(*self.messages[:-1], reply), **self._beside_messages)

    @property
    def _beside_messages(self) -> dict[str, Any]:
        return {"tools": self.tools, "template_arguments": self.template_arguments}


NOTE_KEYS = ("highlight", "highlight_offset", "expected", "stop_after", "stop_offset", "cut_off")
_EXAMPLE_KEYS = (
    "messages",
    "system",
    "tools",
    "prompt",
    "completion",
    "reply_ids",
    "template_arguments",
    *NOTE_KEYS,
)
_MESSAGE_KEYS = (*Message.model_fields, *ROLE_KEYS, *CONTENT_KEYS, "reasoning_content", "type")
_SPEAKER = re.compile(r"^\**(system|user|human|assistant)\**:\**[ \t]*", re.IGNORECASE | re.MULTILINE)
# What editors and chat windows change in text that is copied out of them.
_LOOKALIKES = {character: f"[{group}]" for group in ("'‘’", '"“”', "-–—") for character in group}


def read_example(value: object) -> Example:
    fields = Fields(value, "an example")
    refuse_unknown_keys(fields, _EXAMPLE_KEYS)
    ids = fields.take("reply_ids") or []
    if not isinstance(ids, list | tuple) or not all(str(token).isdecimal() for token in ids):
        raise BadRecord(f"reply_ids should be a list of token ids, not {describe(ids)}. Remove it")
    example = with_notes(_read_transcript(fields), fields)
    return example.model_copy(update={"reply_ids": tuple(map(int, ids))})


def refuse_slips(value: object) -> None:
    """Refuses only the keys that look like a misspelt or misplaced one of an example's own."""
    if not isinstance(value, dict):
        return
    fields = Fields(value, "an example")
    for name in fields.names:
        is_known = fold(name) in map(fold, _EXAMPLE_KEYS) or fold(name) in COLUMN_OF
        if not is_known and (hint := suggestion(name, _EXAMPLE_KEYS, cutoff=0.75)):
            raise BadRecord(f"unknown key {describe(name)}.{hint}")
        _refuse_repeat(fields, name)
    messages = fields.peek("messages")
    for number, message in enumerate(messages if isinstance(messages, list) else [], 1):
        if isinstance(message, dict):
            _refuse_stray_keys(Fields(message, f"message {number}"), number)


def as_example(body: Body) -> Example:
    if isinstance(body, Completion):
        return Example(prompt=body.prompt, completion=body.completion)
    if isinstance(body, Chat):
        return Example(
            messages=_up_to_last_reply(body.messages),
            tools=body.tools,
            template_arguments=body.template_arguments,
        )
    if messages := MessageReader().read_dialogue(body.text, _SPEAKER, trim=True):
        return Example(messages=_up_to_last_reply(messages))
    raise BadRecord("it does not show where the reply begins. Write messages, or a prompt and a completion")


def with_notes(example: Example, fields: Fields, other_keys: Iterable[str] = ()) -> Example:
    """The example, with the highlight, the expected reply and the stopping point that `fields` give."""
    for name in other_keys:
        if fold(name) not in map(fold, NOTE_KEYS) and (hint := suggestion(name, NOTE_KEYS, cutoff=0.85)):
            raise BadRecord(f"unknown key {name!r}.{hint}")
    cut_off = fields.take("cut_off")
    cut_off = example.cut_off if cut_off in (None, "") else as_flag(cut_off, "cut_off")
    if cut_off and not example.reply:
        raise BadRecord("the reply is empty and cut off, so it shows nothing. Add the reply")
    notes: dict[str, object] = {"cut_off": cut_off, "stop_offset": _read_stop(fields, example.reply)}
    notes["highlight"], notes["highlight_offset"] = _read_highlight(fields, example.reply)
    notes["expected"] = fields.take_text("expected") or example.expected
    return example.model_copy(update=notes)


def _up_to_last_reply(messages: Sequence[Message]) -> tuple[Message, ...]:
    replies = [place for place, message in enumerate(messages) if message.role == "assistant"]
    if not replies:
        raise BadRecord("it has no assistant message. Add the reply that shows the behaviour")
    if replies[-1] == 0:
        raise BadRecord("nothing comes before the reply. Add the message that it answers")
    return (*messages[: replies[-1]], messages[replies[-1]].model_copy(update={"trained": True}))


def refuse_unknown_keys(fields: Fields, known: tuple[str, ...]) -> None:
    folded = {fold(key) for key in known}
    for name in fields.names:
        if fold(name) not in folded:
            hint = suggestion(name, known) or f" The keys here are: {', '.join(known)}"
            raise BadRecord(f"unknown key {describe(name)}.{hint}")
        _refuse_repeat(fields, name)


def _refuse_repeat(fields: Fields, name: str) -> None:
    if len(spellings := fields.present(name)) > 1:
        raise BadRecord(f"{spellings[0]!r} and {spellings[1]!r} are the same key. Keep one")


def _read_transcript(fields: Fields) -> Example:
    messages, prompt, completion = fields.take("messages"), fields.take("prompt"), fields.take("completion")
    system, tools = fields.take("system"), read_tools(fields.take("tools"))
    if not messages:
        if prompt is None or completion is None:
            raise BadRecord("it needs messages, or else a prompt and a completion")
        if system or tools:
            raise BadRecord("a prompt is raw text, which takes no system or tools. Use messages instead")
        return Example(prompt=as_text(prompt, "the prompt"), completion=as_text(completion, "the completion"))
    if prompt is not None or completion is not None:
        raise BadRecord("it has both messages and a prompt or completion")
    reader, arguments = MessageReader(), Fields(fields.take("template_arguments") or {}, "template_arguments")
    messages = _up_to_last_reply(reader.with_system(system, reader.read(messages)))
    return Example(messages=messages, tools=tools, template_arguments=as_json(arguments.rest()))


def _refuse_stray_keys(message: Fields, number: int) -> None:
    """Messages pasted from a log carry all sorts of keys, so only likely slips are refused."""
    for name in (name for name in message.names if fold(name) not in map(fold, _MESSAGE_KEYS)):
        if suggestion(name, NOTE_KEYS, cutoff=0.85):
            raise BadRecord(f"message {number}: {name!r} belongs to the example. Indent it like 'messages'")
        if hint := suggestion(name, _MESSAGE_KEYS, cutoff=0.8):
            raise BadRecord(f"message {number}: unknown key {name!r}.{hint}")


def _read_highlight(fields: Fields, reply: str) -> tuple[str | None, int | None]:
    typed, offset = fields.take_text("highlight"), _read_offset(fields, "highlight_offset", reply)
    highlight = typed and _find_quotation(typed, reply, "the highlight")
    if offset is not None and not highlight:
        raise BadRecord("highlight_offset needs a highlight")
    if highlight and offset is not None and not reply.startswith(highlight, offset):
        starts = ", ".join([str(match.start()) for match in re.finditer(re.escape(highlight), reply)][:10])
        raise BadRecord(f"the highlight does not start at offset {offset}. It starts at: {starts}")
    return highlight, offset


def _read_stop(fields: Fields, reply: str) -> int | None:
    offset = _read_offset(fields, "stop_offset", reply)
    if (typed := fields.take_text("stop_after")) is not None:
        if offset is not None:
            raise BadRecord("it has both stop_after and stop_offset. Keep one")
        ending = _find_quotation(typed, reply, "stop_after")
        offset = _first_occurrence(ending, reply) + len(ending)
    if offset == len(reply):
        raise BadRecord("the reply does stop where it should have. Include the text that it ran on with")
    return offset


def _read_offset(fields: Fields, key: str, reply: str) -> int | None:
    if (value := fields.take(key)) in (None, ""):
        return None
    text = as_text(value, key).strip().removesuffix(".0")
    if not text.isdecimal() or len(text) > 12 or int(text) > len(reply):
        raise BadRecord(f"{key} should count characters, from 0 to {len(reply)}, not {describe(value)}")
    return int(text)


def _first_occurrence(text: str, reply: str) -> int:
    whole_words = re.search(rf"(?<!\w){re.escape(text)}(?!\w)", reply)
    return whole_words.start() if whole_words else reply.find(text)


def _find_quotation(typed: str, reply: str, what: str) -> str:
    """The reply's own spelling of a quotation, whose spaces, quote marks and accents may differ."""
    if typed in reply:
        return typed
    for form in ("NFC", "NFD"):
        words = unicodedata.normalize(form, typed).split()
        pattern = r"\s+".join("".join(_LOOKALIKES.get(it) or re.escape(it) for it in word) for word in words)
        if words and (found := re.search(pattern, reply)):
            return found[0]
    words, width = reply[:20_000].split(), min(len(typed.split()), 12)
    passages = (" ".join(words[start : start + width])[:100] for start in range(len(words)))
    hint = suggestion(typed, passages, cutoff=0.5) or f" Copy it from the reply, which begins {reply[:80]!r}"
    raise BadRecord(f"{what} {describe(typed)} is not in the last reply.{hint}")
