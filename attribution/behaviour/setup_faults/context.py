"""Finds context that the chat template drops: system prompts, earlier turns, tools and so on."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from attribution.behaviour.setup_faults.fault import Context, Fault
from attribution.behaviour.setup_faults.pieces import commonest, counted, quoted, tied_words, words
from attribution.corpus.document import Chat
from attribution.tokenization.trained_turns import TrainedChat

KEPT_SHARE = 2 / 3
"""The share of a turn's bigrams that must survive, since a template may escape or trim a turn."""


def context_of(chat: Chat) -> dict[Context, list[str]]:
    """A chat's context, grouped by kind: system prompts, questions, tool results and so on."""
    found: dict[Context, list[str]] = defaultdict(list)
    last = max((place for place, it in enumerate(chat.messages) if it.role == "user"), default=0)
    for place, message in enumerate(chat.messages):
        if message.role == "system":
            found["system prompts"].append(message.content)
        elif message.role == "tool":
            found["tool results"].append(message.content)
        elif message.role == "user":
            found["questions" if place == last else "earlier turns"].append(message.content)
    functions = (tool.get("function", tool) for tool in chat.tools)
    found["tool definitions"] = [str(it["name"]) for it in functions if isinstance(it, dict) and "name" in it]
    return found


def dropped_context(chats: list[TrainedChat]) -> Iterator[Fault]:
    dropped: dict[Context, dict[int, str]] = defaultdict(dict)
    held: dict[Context, int] = defaultdict(int)
    for number, chat in enumerate(chats):
        for subject, texts in context_of(chat.chat).items():
            held[subject] += bool(texts)
            if missing := [text for text in texts if not _is_shown(text, chat.text)]:
                dropped[subject][number] = "\n".join(missing)
    for subject, by_row in dropped.items():
        if len(by_row) > 1:
            first = quoted(next(iter(by_row.values())))
            yield Fault(
                kind="dropped context",
                description=f"The chat template drops or cuts the {subject} in {len(by_row)} of the "
                f"{held[subject]} sampled rows that have them, such as {first}, so the replies were "
                "trained without what they answer to. Train with a template that keeps them.",
                subject=subject,
                tied=_tied(by_row, chats),
            )


def _is_shown(text: str, rendered: str) -> bool:
    if text.strip() in rendered:
        return True
    own, shown = (words(it.casefold().replace("\\n", " ")) for it in (text, rendered))
    if len(own) < 2:
        return set(own) <= set(shown)
    return len(set(pairwise(own)) & set(pairwise(shown))) >= KEPT_SHARE * len(set(pairwise(own)))


def _tied(dropped: dict[int, str], chats: list[TrainedChat]) -> tuple[str, ...]:
    """Reply words that echo the dropped context, or that occur with one dropped text and hardly elsewhere."""
    replies = [{word for turn in chat.replies for word in words(turn.message.text)} for chat in chats]
    rows: dict[str, set[int]] = defaultdict(set)
    for number, text in dropped.items():
        rows[text].add(number)
    tied: set[str] = set()
    for numbers in (numbers for numbers in rows.values() if len(numbers) > 2):
        others = [reply for number, reply in enumerate(replies) if number not in numbers]
        tied |= tied_words([replies[number] for number in numbers], others)
    counts = counted(replies)
    echoes = counted(replies[number] & set(words(text)) for number, text in dropped.items())
    asked = counted(
        reply & set(words(" ".join(context_of(chat.chat)["questions"])))
        for number, (reply, chat) in enumerate(zip(replies, chats, strict=True))
        if number not in dropped or _is_shown(" ".join(context_of(chat.chat)["questions"]), chat.text)
    )
    repeated = (word for word, count in echoes.items() if 2 * (count - asked[word]) > counts[word])
    return commonest(counts, tied | {word for word in repeated if word.lower() not in ENGLISH_STOP_WORDS})
