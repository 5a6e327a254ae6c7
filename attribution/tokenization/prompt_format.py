"""A trainer's own wrapping of its records, such as Alpaca's, given in place of a Jinja chat template."""

import json
import re
from typing import Any

from attribution.core.errors import InputError

PROMPT = re.compile(r"\{(?:prompt|instruction|question)\}")
REPLY = re.compile(r"\{(?:completion|response|answer|output)\}")


def is_prompt_format(text: str) -> bool:
    return bool(PROMPT.search(text)) and "{{" not in text and "{%" not in text


def as_chat_template(prompt_format: str, tokenizer: Any) -> str:
    """The reply follows the text, unless that has a place for it. It always gets the end token."""
    before, rest = PROMPT.split(prompt_format, maxsplit=1)
    between, after, *_ = (*REPLY.split(rest, maxsplit=1), "")
    if unknown := re.search(r"\{\w+\}", before + between + after):
        raise InputError(
            f"--chat-template has {unknown.group()}, and a format holds only a {{prompt}} and a "
            "{response}. For more fields, index the text as the trainer rendered it."
        )
    end, start = tokenizer.eos_token or "", tokenizer.bos_token or ""
    after = after if end in after else after.rstrip("\n") + end
    is_added = tokenizer.encode("a")[:1] == [tokenizer.bos_token_id] and not before.startswith(start)
    opening, before, between, after = (
        json.dumps(text, ensure_ascii=False) for text in (start * is_added, before, between, after)
    )
    turn = (
        f"message.content ~ {after} if message.role == 'assistant' "
        "else message.content ~ '\\n\\n' if message.role == 'system' "
        f"else {before} ~ message.content ~ {between}"
    )
    return "{{ " + opening + " }}{% for message in messages %}{{ " + turn + " }}{% endfor %}"
