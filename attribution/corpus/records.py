"""Recognises what kind of record a row is, and reads it into a document's parts."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from attribution.core.errors import BadRecord, describe, suggestion
from attribution.core.settings import Trainer
from attribution.corpus.document import Body, Chat, Completion, Document, Message, Part, PlainText
from attribution.corpus.fields import Fields, as_flag, as_json, as_structure, as_text, names_of
from attribution.corpus.leftovers import left_on_record
from attribution.corpus.limits import MAX_CONTAINERS, MAX_RECORD_CHARACTERS
from attribution.corpus.messages import MessageReader, as_messages, is_message, untrained
from attribution.corpus.token_rows import Decode, read_sequences, read_token_pair
from attribution.corpus.tool_definitions import read_tools

_MEDIA_COLUMNS = ("images", "image", "videos", "video", "audios", "audio")
_TRL_SHAPES = ("prompt chosen rejected", "prompt completion", "messages", "conversations", "text")
_BEFORE_CONTEXT = {"llama-factory": "\n", "axolotl": "\n\n### Input:\n"}
_SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")


def record_fields(value: object, columns: Mapping[str, str] | None = None) -> Fields:
    """A record's fields. It may also be bare text, or a bare list of messages."""
    if isinstance(value, str):
        value = {"text": value}
    elif isinstance(value, list) and as_messages(value):
        value = {"messages": value}
    return Fields(value, "a record", columns)


def read_record(fields: Fields, decode: Decode | None = None, trainer: Trainer | None = None) -> Document:
    """A record's document, without its place in a file. Doubtful readings are added to `fields.notices`."""
    own_id, source = _take_name(fields, "id"), _take_name(fields, "source")
    columns = [as_structure(fields.take(name)) for name in fields.present(*_MEDIA_COLUMNS)]
    if trainer == "trl":
        _hide_what_trl_ignores(fields)
    reader = _RecordReader(fields, trainer)
    parts = reader.parts(decode)
    is_prepared = parts[0].body.kind == "tokens"
    if not any(turn.text for part in parts for turn in part.body.turns) and not is_prepared:
        raise BadRecord("it holds no text")
    if not all(turn.text for part in parts for turn in part.body.turns[-1:] if turn.role == "assistant"):
        fields.notices.append("this record's reply is empty. Such records are kept")
    if any(part.body.kind == "tokens" and part.body.is_relabelled for part in parts):
        remedy = "If they were shifted by one ahead of the trainer, shift them back"
        fields.notices.append(f"labels differ from input_ids, and are used as they are. {remedy}")
    fields.notices += left_on_record(fields, [] if is_prepared else [it.text for it in parts[0].body.turns])
    # A column of images usually fills placeholders that the messages have already counted.
    media = max(reader.media, sum(len(it) if isinstance(it, list) else bool(it) for it in columns))
    return Document(tuple(parts), source or "", "", 0, own_id, as_json(fields.rest()), media)


def _hide_what_trl_ignores(fields: Fields) -> None:
    """A record in none of TRL's own shapes went through the user's code, and is read as any other."""
    if fields.mapped.keys() & {"messages", "prompt", "completion", "rejected"}:
        return
    held = {key for key, value in fields.rest().items() if value not in (None, "")}
    shape = next((keys for keys in map(str.split, _TRL_SHAPES) if held.issuperset(keys)), None)
    if shape and not held.difference(shape) & {"chosen", "input_ids", "chosen_input_ids", "chosen_ids"}:
        for_template = ["tools", "chat_template_kwargs"] if as_messages(fields.peek(shape[-1])) else []
        fields.hide_all_but(*shape, *for_template, *(["label"] if "completion" in shape else []))


class _RecordReader(MessageReader):
    def __init__(self, fields: Fields, trainer: Trainer | None) -> None:
        super().__init__(trainer)
        self.fields, self.notices = fields, fields.notices
        self.template_arguments: dict[str, Any] = {}
        self.system: object = None
        self.tools: tuple[dict[str, Any], ...] = ()

    def parts(self, decode: Decode | None) -> list[Part]:
        fields, main = self.fields, self._main_field()
        if main == "text":
            return [Part(body=PlainText(kind="text", text=as_text(fields.take_column("text"), "the text")))]
        if main == "chosen_ids":
            return read_token_pair(fields, decode)
        if main == "input_ids":
            sign = self._label() or 1
            return [Part(body=tokens, sign=sign) for tokens in read_sequences(fields, decode)]
        if _is_tree(fields.peek_column("prompt")):
            return self._tree(fields.take_column("prompt"))

        self.system = fields.take_column("system")
        self.tools = read_tools(fields.take_column("tools"))
        if self.trainer in (None, "trl"):
            self.template_arguments = _take_template_arguments(fields)
        if main == "rejected":
            chosen, rejected = self._pair()
            return [Part(body=chosen), Part(body=rejected, sign=-1)]
        label = self._label()
        body = self._conversation(has_label=label is not None) if main == "messages" else self._exchange()
        return [Part(body=body, sign=label or 1)]

    def _main_field(self) -> str:
        """The field that decides how the record is read: one that the user named, else the most exact."""
        fields = self.fields
        has, mapped = fields.has_column, fields.mapped
        for column in ("input_ids", "rejected", "messages", "completion", "text"):
            if column in mapped:
                return column
        if fields.present("chosen_input_ids", "chosen_ids"):
            return "chosen_ids"
        if has("input_ids"):
            return "input_ids"
        if has("rejected") or has("chosen"):
            return "rejected"
        if has("messages") and "prompt" not in mapped:
            return "messages"
        prompt, completion = fields.peek_column("prompt"), fields.peek_column("completion")
        if _is_tree(prompt) or (None not in (prompt, completion) and (prompt or completion != "")):
            return "completion"
        if has("text") and not (is_message(fields.rest()) and fields.present("role", "from")):
            return "text"
        if prompt and fields.is_null("completion"):
            return "completion"
        raise BadRecord(_why_unrecognised(fields))

    def _tree(self, root: object) -> list[Part]:
        """An OpenAssistant tree, as a conversation for each path from its root to a leaf."""
        parts, messages, characters = [], 0, 0
        for path in self._paths(root, []):
            messages += len(path)
            characters += sum(len(message.content) for message in path)
            if messages > MAX_CONTAINERS or characters > MAX_RECORD_CHARACTERS:
                raise BadRecord("the tree's paths together are over the limit on a record's size; split it")
            parts.append(Part(body=self._chat(path)))
        return parts

    def _paths(self, node: object, context: list[Message]) -> Iterator[list[Message]]:
        if not isinstance(replies := Fields(node, "a reply").take("replies") or [], list):
            raise BadRecord(f"replies should be a list, not {describe(replies)}")
        path = context + self.read([node])
        if not replies:
            yield path
        for reply in replies:
            yield from self._paths(reply, path)
            path = untrained(path)  # A message is trained only in the first path that has it.

    def _conversation(self, has_label: bool) -> Chat:
        if not (messages := self.read(self.fields.take_column("messages"))):
            raise BadRecord("the list of messages is empty")
        if messages[-1].role != "assistant" and self.fields.has_column("completion"):
            messages = untrained(messages) + self._reply(self.fields.take_column("completion"))
        replies = [it.role == "assistant" for it in messages if it.role != "system"]
        if self.trainer == "llama-factory" and replies != [False, True] * (len(replies) // 2):
            self.notices.append("the turns do not alternate. If LLaMA-Factory skipped them, remove them")
        if has_label:  # a KTO label is a verdict on the last reply alone
            messages = untrained(messages[:-1]) + messages[-1:]
        return self._chat(messages)

    def _exchange(self) -> Body:
        prompt, completion = self._prompt(), self.fields.take_column("completion")
        if prompt and completion is None and self.fields.is_null("completion"):
            completion = ""  # pandas, Parquet and `datasets` hold a table's blank cell as null.
        if prompt is None or completion is None:
            raise BadRecord(_why_unrecognised(self.fields))
        return self._answer(prompt, completion)

    def _prompt(self) -> str | list[Message] | None:
        """Text where the prompt is one bare turn, so that a model with no chat template can take it."""
        if (value := self.fields.take_column("prompt")) is None:
            return None
        if isinstance(value, dict):
            self.tools = self.tools or read_tools(value.get("tools"))
        if isinstance(value, list | dict) or as_messages(value):
            return untrained(self.read_as("user", value))
        separator = _BEFORE_CONTEXT.get(self.trainer or "", "\n\n")
        prompt = separator.join(filter(None, [as_text(value, "the prompt"), *self._contexts()]))
        history = self._history()
        return [*history, Message(role="user", content=prompt)] if history else prompt

    def _contexts(self) -> Iterator[str]:
        while (value := self.fields.take_column("context")) is not None:
            yield from (as_text(it, "the context") for it in (value if isinstance(value, list) else [value]))
            if "context" in self.fields.mapped:
                break

    def _history(self) -> list[Message]:
        """Earlier turns. LLaMA-Factory, whose format this is, trains on them too."""
        history = as_structure(self.fields.take_column("history")) or []
        if as_messages(history):
            return self.read(history)
        if not isinstance(history, list) or any(not isinstance(it, list) or len(it) != 2 for it in history):
            raise BadRecord("the history should be a list of messages, or of [prompt, reply] pairs")
        return [turn for asked, said in history for turn in self.read_as("user", asked) + self._reply(said)]

    def _answer(self, prompt: str | list[Message], reply: object) -> Body:
        if _is_whole_conversation(reply):
            messages = self.read(reply)
            if isinstance(prompt, list) and all(it.content != prompt[-1].content for it in messages):
                return self._chat(prompt + messages)
            return self._chat(messages)
        if isinstance(prompt, str):
            has_setting = self.system or self.tools or self.template_arguments
            if not (has_setting or isinstance(reply, list | dict) or as_messages(reply)):
                return Completion(kind="completion", prompt=prompt, completion=as_text(reply, "the reply"))
            prompt = [Message(role="user", content=prompt)]
        return self._chat(prompt + self._reply(reply))

    def _reply(self, value: object) -> list[Message]:
        if isinstance(value, dict) and isinstance(choices := value.get("choices"), list) and choices:
            value = Fields(choices[0], "a choice").take("message", "text")
        elif isinstance(value, list) and value and all(isinstance(item, str) for item in value):
            if len(value) > 1:
                self.fields.notices.append("where a record lists several answers, the first is read")
            value = value[0]
        return self.read_as("assistant", value)

    def _pair(self) -> tuple[Body, Body]:
        fields = self.fields
        chosen, rejected = fields.take_column("chosen"), fields.take_column("rejected")
        if rejected is None:
            remedy = "If training used the chosen reply alone, pass --column completion=chosen"
            raise BadRecord(f"it has a chosen reply but no rejected one. {remedy}")
        if chosen is None:
            chosen = fields.take_column("completion")
        if _is_whole_conversation(chosen) and _is_whole_conversation(rejected):
            return self._diverging(self.read(chosen), self.read(rejected))

        context = self.read(fields.take_column("messages")) if fields.has_column("messages") else []
        if context and context[-1].role == "assistant":
            if chosen is None:
                before = [] if _is_whole_conversation(rejected) else context[:-1]
                return self._diverging(context, before + self._reply(rejected))
            context.pop()
        prompt = context or self._prompt()
        if chosen is None:
            raise BadRecord("it has a rejected reply but no chosen one")
        if prompt is None:
            return self._pair_of_transcripts(as_text(chosen, "chosen"), as_text(rejected, "rejected"))
        if isinstance(prompt, list):
            prompt = untrained(prompt)
        return self._answer(prompt, chosen), self._answer(prompt, rejected)

    def _pair_of_transcripts(self, chosen: str, rejected: str) -> tuple[Body, Body]:
        """Two texts that each repeat the prompt."""
        if _SPEAKER.match(chosen) and _SPEAKER.match(rejected) and self.trainer != "trl":
            return self._diverging(*(self.read_dialogue(text, _SPEAKER) for text in (chosen, rejected)))
        shared = os.path.commonprefix([chosen, rejected])
        prompt = shared[: max(shared.rfind(" "), shared.rfind("\n") + 1, 0)]
        prompt = shared.removesuffix(" ") if self.trainer == "trl" else prompt
        return self._answer(prompt, chosen[len(prompt) :]), self._answer(prompt, rejected[len(prompt) :])

    def _diverging(self, chosen: list[Message], rejected: list[Message]) -> tuple[Chat, Chat]:
        """Two conversations, with the turns that they share kept out of the loss."""
        shared = 0
        while shared < min(len(chosen), len(rejected)) - 1 and chosen[shared] == rejected[shared]:
            shared += 1
        context = untrained(chosen[:shared])
        return self._chat(context + chosen[shared:]), self._chat(context + rejected[shared:])

    def _chat(self, messages: list[Message]) -> Chat:
        turns = tuple(self.with_system(self.system, messages))
        return Chat(kind="chat", messages=turns, tools=self.tools, template_arguments=self.template_arguments)

    def _label(self) -> Literal[1, -1] | None:
        """The sign from a KTO label. Any other label is metadata."""
        word = str(self.fields.peek_column("label")).strip().lower()
        if "label" in self.fields.mapped or word in ("true", "false"):
            return 1 if as_flag(self.fields.take_column("label"), "the label") else -1
        return None


def _take_template_arguments(fields: Fields) -> dict[str, Any]:
    given = as_structure(fields.take("chat_template_kwargs")) or {}
    arguments: dict[str, Any] = as_json(Fields(given, "chat_template_kwargs").rest())
    if (thinks := fields.take("enable_thinking")) not in (None, ""):
        arguments.setdefault("enable_thinking", as_flag(thinks, "enable_thinking"))
    return arguments


def _is_tree(root: object) -> bool:
    return isinstance(root, dict) and bool(Fields(root, "the prompt").present("replies"))


def _why_unrecognised(fields: Fields) -> str:
    if is_message(fields.rest()):
        return 'it is a single message. Make each conversation one record: {"messages": [...]}'
    known = names_of("messages", "text", "prompt", "completion")
    if blank := [name for name in fields.names if name in known and fields.peek(name) in (None, "", [])]:
        return f"its {blank[0]!r} is empty"
    hints = (suggestion(name, known, cutoff=0.8) for name in fields.names[:50] if name.lower() not in known)
    return (
        f"it has no messages, prompt with completion, or text among its fields ({fields.listing()})."
        f"{max(hints, default='')} Name them with --column, as in --column prompt=en --column completion=fr"
    )


def _is_whole_conversation(value: object) -> bool:
    messages = as_messages(value)
    return messages is not None and MessageReader().read(messages[:1])[0].role in ("system", "user")


def _take_name(fields: Fields, column: str) -> str | None:
    if isinstance(fields.peek_column(column), dict | list | None):
        return None
    value = fields.take_column(column)
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # pandas turns a column of integers with a gap into floats
    return (value.hex() if isinstance(value, bytes) else as_text(str(value), f"the {column}")).strip() or None
