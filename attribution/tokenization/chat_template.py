"""A model's chat template, applied as training applied it."""

import datetime
import json
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from typing import Any

from jinja2 import TemplateError

from attribution.core.errors import InputError, first_line
from attribution.core.settings import LossSettings
from attribution.corpus.document import Chat, Message, ToolCall
from attribution.tokenization.prompt_format import as_chat_template, is_prompt_format
from attribution.tokenization.tokenizing import Span

logger = logging.getLogger(__name__)

Turns = list[dict[str, Any]]
TODAY = "today"
"""The template argument that stands in for the clock."""
CLOCK = re.compile(r"""strftime_now\(\s*\\?(["'])(.*?)\\?\1\s*\)""")
GENERATION_BLOCK = re.compile(r"\{%-?\s*generation\s*-?%\}")
STAND_IN = "stand_in_for_a_tool"
TOKEN_BREAK = "\ufdd0"
"""The value of `token_break` while a template is asked where it writes that. It is no Unicode character."""


class ChatTemplate:
    def __init__(self, tokenizer: Any, settings: LossSettings) -> None:
        self._tokenizer, self._settings = tokenizer, settings
        given = settings.chat_template
        self._given = as_chat_template(given, tokenizer) if given and is_prompt_format(given) else given
        self.has_generation_blocks = bool(GENERATION_BLOCK.search(str(self.source)))
        self._has_breaks = "token_break" in str(self.source)
        self._variables = dict(tokenizer.special_tokens_map)
        if "added_bos_token" in str(self.source) and tokenizer.encode("a")[:1] == [tokenizer.bos_token_id]:
            self._variables["added_bos_token"] = tokenizer.bos_token
        self._today = _date(settings.template_arguments.get(TODAY))
        self._noticed = {TODAY}
        self._notice_unused(settings.template_arguments)
        self._needs_parts = False
        with suppress(InputError):  # Those of vision models may show only a list of parts.
            asked = [{"role": "user", "content": STAND_IN}]
            self._needs_parts = bool(self.source) and STAND_IN not in self.apply(
                asked, Chat(kind="chat", messages=())
            )

    @property
    def source(self) -> Any:
        """Jinja, or several by name, or None."""
        return self._given or self._tokenizer.chat_template

    def turns(self, chat: Chat) -> Turns:
        """The messages in a form that this template takes, and shows whole."""
        self._notice_unused(chat.template_arguments)
        if not any(message.tool_calls for message in chat.messages):
            return [_as_turn(message, _parsed) for message in chat.messages]
        # Some templates need a call's arguments as an object, and some as a string.
        for form in [*([_as_written] if self._settings.written_arguments else []), _parsed, _as_string]:
            turns = [_as_turn(message, form) for message in chat.messages]
            with suppress(InputError):
                self.apply(turns, chat)
                break
        if self._shows_calls(turns, chat):
            return turns
        # The template knows nothing of tools, and would drop the calls without a word.
        return [{"role": message.role, "content": message.text} for message in chat.messages]

    def apply(self, turns: Turns, chat: Chat, add_generation_prompt: bool = False) -> str:
        return self._render(turns, chat, add_generation_prompt=add_generation_prompt)[0][0]

    def generated_spans(self, turns: Turns, chat: Chat) -> list[Span]:
        """Where the template's `{% generation %}` blocks fall in its text."""
        return self._render(turns, chat, return_assistant_tokens_mask=True)[1][0]

    def breaks(self, turns: Turns, chat: Chat, text: str, add_generation_prompt: bool = False) -> list[int]:
        """Where the template wrote `token_break` in its text. No token spans such a place."""
        if not self._has_breaks or TOKEN_BREAK in text:
            return []
        marked = self._render(
            turns, chat, add_generation_prompt=add_generation_prompt, token_break=TOKEN_BREAK
        )
        return list(accumulate(map(len, marked[0][0].split(TOKEN_BREAK)[:-1])))

    def _render(self, turns: Turns, chat: Chat, **options: bool | str) -> Any:
        from transformers.utils.chat_template_utils import render_jinja_template

        tools = list(chat.tools) or None
        arguments = self._settings.template_arguments | chat.template_arguments
        if self._needs_parts:
            turns = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
        try:
            source = self._tokenizer.get_chat_template(self._given, tools)
            if today := self._today:
                source = CLOCK.sub(lambda call: json.dumps(today.strftime(call[2])), source)
                arguments.pop(TODAY)
            return render_jinja_template(
                [turns],
                tools,
                chat_template=source,
                **self._variables | arguments | options,
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise InputError(
                f"The chat template refuses this conversation ({first_line(error)}). "
                "Give the template that training used with --chat-template."
            ) from error

    def _shows_calls(self, turns: Turns, chat: Chat) -> bool:
        """Found with a stand-in for the names, since a prompt or a tool's definition may hold them too."""

        def renamed(call: dict[str, Any]) -> dict[str, Any]:
            return call | {"function": call["function"] | {"name": STAND_IN}}

        disguised = [
            turn | {"tool_calls": list(map(renamed, turn["tool_calls"]))} if "tool_calls" in turn else turn
            for turn in turns
        ]
        return STAND_IN in self.apply(disguised, chat)

    def _notice_unused(self, arguments: dict[str, Any]) -> None:
        for name in sorted(arguments.keys() - self._noticed):
            self._noticed.add(name)
            if not re.search(rf"\b{re.escape(name)}\b", str(self.source)):
                logger.warning("The chat template never uses the argument %r. Check its spelling.", name)


def _date(given: object) -> datetime.date | None:
    try:
        return None if given is None else datetime.date.fromisoformat(str(given))
    except ValueError:
        raise InputError(f"--template-argument {TODAY}={given} is no date. Write it as 2025-06-30.") from None


def _parsed(call: ToolCall) -> object:
    return call.arguments


def _as_written(call: ToolCall) -> object:
    return call.written or call.arguments


def _as_string(call: ToolCall) -> object:
    written = _as_written(call)
    return written if isinstance(written, str) else json.dumps(written, ensure_ascii=False)


def _as_turn(message: Message, arguments: Callable[[ToolCall], object]) -> dict[str, Any]:
    calls = [
        {"type": "function", "function": {"name": call.name, "arguments": arguments(call)}}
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
