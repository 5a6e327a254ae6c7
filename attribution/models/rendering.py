"""A conversation as the text that the model saw, with the place of each assistant turn in it."""

import logging
import os
import re
from dataclasses import dataclass
from typing import Any

from jinja2 import TemplateError

from attribution.core.errors import InputError, first_line
from attribution.core.settings import LossSettings
from attribution.corpus.document import Chat, Completion, Message, PlainText
from attribution.models.prompt_format import as_chat_template, is_prompt_format

logger = logging.getLogger(__name__)

Span = tuple[int, int]
PLACEHOLDER = "\ue000"
STAND_IN_TOOL = "stand_in_for_a_tool"


@dataclass(frozen=True)
class Rendered:
    text: str
    replies: list[Span]
    """The trained stretches, each with its end token."""
    templated: bool
    """A template writes its own special tokens; otherwise the tokenizer adds them."""


class Renderer:
    def __init__(self, tokenizer: Any, settings: LossSettings) -> None:
        self._tokenizer = tokenizer
        self._arguments = settings.template_arguments
        given = settings.chat_template
        self._custom_template = (
            as_chat_template(given, tokenizer) if given and is_prompt_format(given) else given
        )
        self.template = self._custom_template or tokenizer.chat_template
        self.end_token: str = tokenizer.eos_token or ""
        added = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        specials = sorted({*added, *tokenizer.all_special_tokens}, key=len, reverse=True)
        self._special = re.compile("|".join(map(re.escape, specials)) or "(?!)")
        for name in self._arguments:
            if not re.search(rf"\b{re.escape(name)}\b", str(self.template)):
                logger.warning("The chat template never uses the argument %r. Check its spelling.", name)

    def render(self, body: Chat | Completion | PlainText) -> Rendered:
        if isinstance(body, PlainText):
            return self._join([(body.text, True)], separator="")
        if isinstance(body, Completion):
            if not self.template or self._special.search(body.prompt):
                return self._join([(body.prompt, False), (body.completion, True)], separator="")
            messages = (
                Message(role="user", content=body.prompt),
                Message(role="assistant", content=body.completion),
            )
            body = Chat(kind="chat", messages=messages)
        if not self.template:
            turns = [(turn.text, turn.role == "assistant" and turn.trained) for turn in body.messages]
            return self._join(turns, separator="\n")
        return self._render_chat(body)

    def end_token_start(self, text: str, reply: Span) -> int:
        """Where the special tokens that close a reply begin, or its end if there are none."""
        end = reply[1]
        for match in reversed(list(self._special.finditer(text, *reply))):
            if text[match.end() : end].strip():
                break
            end = match.start()
        return end

    def _join(self, pieces: list[tuple[str, bool]], separator: str) -> Rendered:
        text, replies = "", []
        for index, (piece, trained) in enumerate(pieces):
            text += separator if index else ""
            start = len(text)
            text += piece
            if trained:
                closed = self.end_token_start(text, (start, len(text.rstrip()))) < len(text.rstrip())
                text += "" if closed else self.end_token
                replies.append((start, len(text.rstrip()) if closed else len(text)))
        opening = self._tokenizer.bos_token
        return Rendered(text, replies, templated=bool(opening) and text.startswith(opening))

    def _render_chat(self, chat: Chat) -> Rendered:
        messages = [_as_dict(message) for message in chat.messages]
        text = self._apply(messages, chat)
        if any(message.tool_calls for message in chat.messages) and not self._shows_calls(chat):
            # The template knows nothing of tools, and would drop the calls without a word.
            messages = [{"role": message.role, "content": message.text} for message in chat.messages]
            text = self._apply(messages, chat)
        trained = [
            i for i, message in enumerate(chat.messages) if message.role == "assistant" and message.trained
        ]
        return Rendered(text, [self._find_reply(text, messages, index, chat) for index in trained], True)

    def _shows_calls(self, chat: Chat) -> bool:
        """Found with a stand-in for the names, since a prompt or a tool's definition may hold them too."""
        messages = [_as_dict(message) for message in chat.messages]
        for call in (call for message in messages for call in message.get("tool_calls", [])):
            call["function"]["name"] = STAND_IN_TOOL
        return STAND_IN_TOOL in self._apply(messages, chat)

    def _find_reply(self, text: str, messages: list[dict[str, Any]], index: int, chat: Chat) -> Span:
        before = ""
        if index > 0:
            before = self._apply(messages[:index], chat, add_generation_prompt=True)
            through = text if index == len(messages) - 1 else self._apply(messages[: index + 1], chat)
            if through.startswith(before) and text.startswith(through):
                return len(before), max(len(before), len(through.rstrip()))
        # Some templates rewrite earlier turns, so prefixes differ. Blank this turn and see what changes.
        blank = {"role": "assistant", "content": PLACEHOLDER}
        blanked = self._apply([*messages[:index], blank, *messages[index + 1 :]], chat)
        start = len(os.path.commonprefix([text, blanked]))
        end = len(text) - len(os.path.commonprefix([text[start:][::-1], blanked[start:][::-1]]))
        if not before.endswith(" "):  # A space that the prompt lacks is the model's to write.
            start = len(text[:start].rstrip(" "))
        closing = self._special.search(text, end)
        return start, closing.end() if closing and not text[end : closing.start()].strip() else end

    def _apply(self, messages: list[dict[str, Any]], chat: Chat, add_generation_prompt: bool = False) -> str:
        try:
            return self._tokenizer.apply_chat_template(
                messages,
                tools=list(chat.tools) or None,
                chat_template=self._custom_template,
                add_generation_prompt=add_generation_prompt,
                tokenize=False,
                **self._arguments,
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise InputError(
                f"The chat template refuses this conversation ({first_line(error)}). "
                "Give the template that training used with --chat-template."
            ) from error


def _as_dict(message: Message) -> dict[str, Any]:
    calls = [
        {"type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        | ({"id": call.id} if call.id else {})
        for call in message.tool_calls
    ]
    extras = {
        "tool_calls": calls,
        "tool_call_id": message.tool_call_id,
        "name": message.name,
        "reasoning_content": message.reasoning,
    }
    return {"role": message.role, "content": message.content} | {k: v for k, v in extras.items() if v}
