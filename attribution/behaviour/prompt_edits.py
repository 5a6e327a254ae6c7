"""Edits an example's prompt, and supplies ordinary prompts to substitute for it."""

from collections.abc import Sequence
from importlib.resources import files

from attribution.corpus.document import Parts
from attribution.corpus.report import Example

ORDINARY_WORDS = 24
RAW_PROMPT = -1
"""The message index used for an example that has a raw prompt and no messages."""


def prompts_of(example: Example) -> dict[int, str]:
    """The system prompt and the last message before the reply, by message index."""
    if not example.messages:
        return {RAW_PROMPT: example.prompt or ""}
    last = len(example.messages) - 2
    return {n: turn.content for n, turn in enumerate(example.messages) if turn.role == "system" or n == last}


def last_prompt(example: Example) -> tuple[int, str]:
    """The index and text of the last message before the reply."""
    return list(prompts_of(example).items())[-1]


def with_text(example: Example, message: int, text: str) -> Example:
    if message == RAW_PROMPT:
        return example.model_copy(update={"prompt": text})
    messages = list(example.messages)
    messages[message] = messages[message].model_copy(update={"content": text})
    return example.model_copy(update={"messages": tuple(messages)})


def transplant(text: str, start: int, end: int, prompt: str) -> str:
    """Inserts `text[start:end]` into `prompt`, at the same relative position that it has in `text`."""
    before, phrase, after = text[:start], text[start:end], text[end:]
    if before and not after.strip():
        return prompt + before[len(before.rstrip()) :] + phrase
    words, preceding = prompt.split(" "), len(before.split())
    place = round(len(words) * preceding / max(1, preceding + len(after.split())))
    return " ".join([*words[:place], phrase, *words[place:]])


def everyday_prompts() -> list[str]:
    """Short requests on many subjects, written for this project."""
    return (files(__package__) / "everyday_prompts.txt").read_text("utf-8").splitlines()


def ordinary_prompts(background: Sequence[Parts]) -> list[str]:
    """Each document's first message, with the middle of a long one left out."""
    turns = (turn for parts in background for turn in parts[0].body.turns[:2] if turn.role in ("user", None))
    words = (turn.text.split(" ") for turn in turns if turn.text.strip())
    half = ORDINARY_WORDS // 2
    return [" ".join(own[:half] + own[half:][-half:]) for own in words]
