"""A conversation as the text that the model saw, with the place of each assistant turn in it."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from attribution.core.errors import InputError
from attribution.core.settings import LossSettings, TurnContents
from attribution.corpus.document import Chat, Completion, Message, PlainText
from attribution.tokenization.chat_template import ChatTemplate, Turns
from attribution.tokenization.tokenizing import Span

logger = logging.getLogger(__name__)

PLACEHOLDER, ANY_REPLY = "\ue000", "\ue001"
TAG = re.compile(r"<[^<>\s'\"\\]+>|\[/?[A-Z_]+\]")
LONGEST_OPENING = 64
"""Characters of a reply that a generation prompt may write on the model's behalf."""
END_TOKEN_REACH = 3
"""Tokens that axolotl lets stand between a turn's content and its end token."""


@dataclass(frozen=True)
class Rendered:
    text: str
    replies: list[Span]
    """The trained stretches, each with its end token."""
    templated: bool
    """A template writes its own special tokens; otherwise the tokenizer adds them."""
    prompt: str = ""
    """What the model was given before the first of those."""
    reweighted: list[tuple[Span, float]] = field(default_factory=list)
    """Stretches to which the record itself gives a weight."""
    generated: list[Span] | None = None
    """The template's `{% generation %}` blocks or the turns' contents, where training went by those."""
    untrained: list[Span] = field(default_factory=list)
    """Beside those, the replies that are only context."""
    blocks: list[Span] | None = None
    """The replies as the template marks them, where the cut depends on them."""
    breaks: list[int] = field(default_factory=list)
    """Where training tokenised the text on either side apart."""


class Renderer:
    def __init__(self, tokenizer: Any, settings: LossSettings) -> None:
        self._tokenizer, self._settings = tokenizer, settings
        self._template = ChatTemplate(tokenizer, settings)
        self.end_token: str = tokenizer.eos_token or ""
        added = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._special = _any_of({*added, *tokenizer.all_special_tokens})
        self.markup = _any_of({*added, *TAG.findall(str(self.template))})
        """Special tokens, and the template's own tags, such as `<think>`."""
        self._noticed: set[str] = set()

    @property
    def template(self) -> Any:
        return self._template.source

    @cached_property
    def reply_opening(self) -> str:
        """What the template writes between a question and its reply, both in training and in use."""
        messages = Message(role="user", content=PLACEHOLDER), Message(role="assistant", content=ANY_REPLY)
        chat = Chat(kind="chat", messages=messages)
        try:
            texts = [self.generation_prompt(chat), self._template.apply(self._template.turns(chat), chat)]
        except InputError:  # There is no template, or it takes no such plain exchange.
            return ""
        # A generation prompt may open a thought, which the same template leaves out of finished replies.
        shared = os.path.commonprefix([text.rpartition(PLACEHOLDER)[2] for text in texts])
        return re.sub(r"<[^<>\s]*\Z", "", shared)  # Two different tags begin alike.

    def drops_calls(self, chat: Chat) -> bool:
        """Whether the template leaves out this chat's tool calls, which `render` then writes as text."""
        has_calls = bool(self.template) and any(message.tool_calls for message in chat.messages)
        return has_calls and not any("tool_calls" in turn for turn in self._template.turns(chat))

    def render(self, body: Chat | Completion | PlainText) -> Rendered:
        if isinstance(body, PlainText):
            return self._render_text(body.text)
        if isinstance(body := self._as_trained(body), Completion):
            return self._join([(body.prompt, 0.0), (body.completion, 1.0)], separator="")
        if not self.template:
            return self._join_chat(body)
        return self._render_chat(body)

    def render_reply(self, body: Chat | Completion) -> Rendered:
        """The last reply as the model wrote it: after the generation prompt, and with its own markup."""
        if not self.template or isinstance(body := self._as_trained(body), Completion):
            rendered = self.render(body)
            return replace(rendered, replies=rendered.replies[-1:])
        last, prompt = body.messages[-1], self.generation_prompt(body)
        opening, _, closing = self._split_at_last_reply(_with_reply(body, ANY_REPLY))[1].partition(ANY_REPLY)
        # An empty thought or a channel's name, which is no part of the reply unless that quotes it.
        layout = opening if opening.strip() else ""
        is_verbatim = self.markup.search(last.content) or (layout and last.content.startswith(layout))
        if is_verbatim and not last.tool_calls and not last.reasoning:
            reply = (opening if opening.isspace() else "") + last.content
            reply += "" if closing and reply.rstrip().endswith(closing) else closing
            return self._answered(body, self._without_repeat(prompt, reply), reply)
        finished, reply = self._split_at_last_reply(body)
        # A generation prompt may open a thought. Where a finished reply closes it, the model would have too.
        words = (self.markup.sub(" ", text).split() for text in (prompt, finished))
        prompt = finished if next(words) == next(words) and not prompt.startswith(finished) else prompt
        layout = layout if reply.startswith(layout) else ""
        return self._answered(body, prompt + layout, reply[len(layout) :])

    def render_question(self, body: Chat | Completion) -> Rendered:
        """What the model is given in place of the last reply, followed by a stand-in for that."""
        if not self.template or isinstance(body := self._as_trained(body), Completion):
            return self.render_reply(_with_reply(body, "…"))
        return self._answered(body, self.generation_prompt(body), "…")

    def generation_prompt(self, chat: Chat) -> str:
        context = chat.model_copy(update={"messages": chat.messages[:-1]})
        return self._template.apply(self._template.turns(context), chat, add_generation_prompt=True)

    def end_token_start(self, text: str, reply: Span) -> int:
        """Where the special tokens that close a reply begin, or its end if there are none."""
        end = reply[1]
        for match in reversed(list(self._special.finditer(text, *reply))):
            if text[match.end() : end].strip():
                break
            end = match.start()
        return end

    def _answered(self, chat: Chat, prompt: str, reply: str) -> Rendered:
        context = self._template.turns(chat.model_copy(update={"messages": chat.messages[:-1]}))
        breaks = self._template.breaks(context, chat, prompt, add_generation_prompt=True)
        breaks = breaks and [*(place for place in breaks if place < len(prompt)), len(prompt)]
        return Rendered(prompt + reply, [(len(prompt), len(prompt) + len(reply))], True, breaks=breaks)

    def _as_trained(self, body: Chat | Completion) -> Chat | Completion:
        """An exchange becomes a chat, unless training joined its halves or it is already rendered."""
        if isinstance(body, Chat) or not self.template:
            return body
        if self._settings.raw_completions or self._special.search(body.prompt):
            return body
        asked, said = (
            Message(role="user", content=body.prompt),
            Message(role="assistant", content=body.completion),
        )
        return Chat(kind="chat", messages=(asked, said))

    def _join(self, pieces: list[tuple[str, float]], separator: str) -> Rendered:
        text, replies, reweighted = "", [], []
        for index, (piece, weight) in enumerate(pieces):
            text += separator if index else ""
            start = len(text)
            text += piece
            if weight:
                closed = self.end_token_start(text, (start, len(text.rstrip()))) < len(text.rstrip())
                if self._settings.always_ends:
                    closed = text.endswith(self.end_token)
                text += "" if closed else self.end_token
                replies.append((start, len(text.rstrip()) if closed else len(text)))
                reweighted += [(replies[-1], weight)] * (weight != 1)
        opening, prompt = self._tokenizer.bos_token, text[: replies[0][0]] if replies else text
        return Rendered(text, replies, bool(opening) and text.startswith(opening), prompt, reweighted)

    def _render_text(self, text: str) -> Rendered:
        """Text is one reply, unless it is a conversation that the template has already rendered."""
        whole = self._join([(text, 1.0)], separator="")
        if self._settings.always_ends:  # TRL lets the tokenizer add a start token to one that is there.
            whole = replace(whole, templated=False)
        replies = list(self._replies_in(whole.text))
        return replace(whole, replies=replies, prompt=whole.text[: replies[0][0]]) if replies else whole

    def _replies_in(self, text: str) -> Iterator[Span]:
        opening = self.reply_opening.rstrip(" ")
        found = text.find(opening) if self.markup.search(opening) else -1
        while found >= 0:
            start = found + len(opening)
            closing = self._reply_ends.search(text, start)
            yield start, closing.end() if closing else len(text)
            found = text.find(opening, closing.start()) if closing else -1

    @cached_property
    def _reply_ends(self) -> re.Pattern[str]:
        """The end token, and those that the template closes an earlier reply and the last one with."""
        exchange = Message(role="user", content=PLACEHOLDER), Message(role="assistant", content=ANY_REPLY)
        chat, after = Chat(kind="chat", messages=exchange * 2), []
        with suppress(InputError):
            after = self._template.apply(self._template.turns(chat), chat).split(ANY_REPLY)[1:]
        ends = (self.markup.match(text.lstrip()) for text in after)
        return _any_of({self.end_token, *(end[0] for end in ends if end)} - {""})

    def _join_chat(self, chat: Chat) -> Rendered:
        if any(m.masked_spans or m.reasoning or (m.weight and m.role != "assistant") for m in chat.messages):
            self._notice(
                "With no chat template, reasoning, masks within a turn and trained prompts are ignored"
            )
        turns = [(m.text, (m.weight or 1.0) * _is_trained_reply(m)) for m in chat.messages]
        return self._join(turns, separator="\n")

    def _render_chat(self, chat: Chat) -> Rendered:
        turns = self._template.turns(chat)
        text = self._template.apply(turns, chat)
        by_blocks = self._settings.generation_markers and self._template.has_generation_blocks
        replies = {
            index: self._find_reply(text, turns, index, chat)
            for index, message in enumerate(chat.messages)
            if message.role == "assistant" and (message.trained or by_blocks)
        }
        trained = [index for index in replies if chat.messages[index].trained]
        prompt = "" if trained else text
        if self._settings.train_on == "completion" and trained and trained[0]:
            prompt = self._template.apply(turns[: trained[0]], chat, add_generation_prompt=True)
        if any((chat.messages[index].reasoning or "").strip() not in text for index in trained):
            self._notice("The chat template leaves out some reasoning, so that counts as not trained")
        needs_blocks = by_blocks or (
            self._settings.overlong == "share" and self._template.has_generation_blocks
        )
        blocks = self._template.generated_spans(turns, chat) if needs_blocks else None
        generated, spans = blocks if by_blocks else None, replies
        if contents := self._settings.contents:
            spans, ends = self._contents(text, turns, chat, contents)
            generated = [*spans.values(), *ends]
        return Rendered(
            text,
            [replies[index] for index in trained],
            templated=True,
            prompt=prompt,
            reweighted=list(self._own_weights(text, turns, chat, spans)),
            generated=generated,
            untrained=[span for index, span in replies.items() if index not in trained],
            blocks=blocks,
            breaks=self._template.breaks(turns, chat, text),
        )

    def _contents(
        self, text: str, turns: Turns, chat: Chat, rule: TurnContents
    ) -> tuple[dict[int, Span], list[Span]]:
        """What each trained turn says, and the end tokens that are trained."""
        everyone = self._settings.train_on == "all"
        trained = [
            index
            for index, message in enumerate(chat.messages)
            if message.trained and (everyone or message.weight or message.role in rule.roles)
        ]
        sought = range(len(turns)) if "all" in (rule.eos, rule.eot) else trained
        said = {index: self._find_content(text, turns, index, chat) for index in sought}
        ends: list[Span] = []
        for tokens, which in (({self.end_token} - {""}, rule.eos), (set(rule.eot_tokens), rule.eot)):
            found = {i: end for i, span in said.items() if (end := self._token_after(text, span[1], tokens))}
            chosen = {"all": list(found), "turn": trained, "last": list(found)[-1:], "none": []}[which]
            ends += [found[index] for index in chosen if index in found]
        return {index: said[index] for index in trained}, ends

    def _token_after(self, text: str, start: int, tokens: set[str]) -> Span | None:
        found = _any_of(tokens).search(text, start, start + 2 * LONGEST_OPENING)
        between = found and self._tokenizer.encode(text[start : found.start()], add_special_tokens=False)
        return found.span() if found and len(between or ()) <= END_TOKEN_REACH else None

    def _own_weights(
        self, text: str, turns: Turns, chat: Chat, replies: dict[int, Span]
    ) -> Iterator[tuple[Span, float]]:
        for index, message in enumerate(chat.messages):
            if not message.trained or not (message.weight or (message.masked_spans and index in replies)):
                continue
            span = replies.get(index) or self._find_change(text, turns, index, chat)
            if message.weight:
                yield span, message.weight
            if message.masked_spans and (start := text.rfind(message.content.strip(), *span)) < 0:
                self._notice(
                    "The chat template rewrites a turn that is masked in part, so all of it is trained"
                )
            elif message.masked_spans:
                start -= len(message.content) - len(message.content.lstrip())
                end = start + len(message.content.rstrip())
                yield from (
                    ((max(span[0], start + a), min(end, start + b)), 0.0) for a, b in message.masked_spans
                )

    def _split_at_last_reply(self, chat: Chat) -> tuple[str, str]:
        turns = self._template.turns(chat)
        text = self._template.apply(turns, chat)
        start, end = self._find_reply(text, turns, len(turns) - 1, chat)
        return text[:start], text[start:end]

    def _without_repeat(self, prompt: str, reply: str) -> str:
        """Some generation prompts open the thought, and a reply may open it too."""
        tags = self.markup.finditer(prompt, max(0, len(prompt) - LONGEST_OPENING))
        repeated = (tag.start() for tag in tags if reply.lstrip().startswith(prompt[tag.start() :].rstrip()))
        return prompt[: next(repeated, None)]

    def _find_reply(self, text: str, turns: Turns, index: int, chat: Chat) -> Span:
        before = ""
        with suppress(InputError):  # A template may refuse half a conversation.
            if index > 0:
                before = self._template.apply(turns[:index], chat, add_generation_prompt=True)
                through = text if index == len(turns) - 1 else self._template.apply(turns[: index + 1], chat)
                if through.startswith(before) and text.startswith(through):
                    return len(before), max(len(before), len(through.rstrip()))
        start, end = self._find_change(text, turns, index, chat)
        # A space that the prompt lacks is the model's to write.
        return start if before.endswith(" ") else len(text[:start].rstrip(" ")), end

    def _find_change(self, text: str, turns: Turns, index: int, chat: Chat) -> Span:
        """A turn with its end token."""
        start, end = self._find_content(text, turns, index, chat)
        closing = self._special.search(text, end)
        return start, closing.end() if closing and not text[end : closing.start()].strip() else end

    def _find_content(self, text: str, turns: Turns, index: int, chat: Chat) -> Span:
        """What a turn says, found by blanking it: some templates rewrite the turns before it."""
        blank = {key: turns[index][key] for key in ("role", "name", "tool_call_id") if key in turns[index]}
        blanked = self._template.apply(
            [*turns[:index], blank | {"content": PLACEHOLDER}, *turns[index + 1 :]], chat
        )
        start = len(os.path.commonprefix([text, blanked]))
        return start, len(text) - len(os.path.commonprefix([text[start:][::-1], blanked[start:][::-1]]))

    def _notice(self, notice: str) -> None:
        if notice not in self._noticed:
            self._noticed.add(notice)
            logger.warning("%s. If training did otherwise, give its template with --chat-template.", notice)


def _any_of(texts: set[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


def _is_trained_reply(message: Message) -> bool:
    return message.role == "assistant" and message.trained


def _with_reply(body: Any, text: str) -> Any:
    if isinstance(body, Completion):
        return body.model_copy(update={"completion": text})
    return body.model_copy(
        update={"messages": (*body.messages[:-1], Message(role="assistant", content=text))}
    )
