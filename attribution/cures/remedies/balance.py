"""Adds counter-examples: prompts like the report's, with replies that lack the behaviour."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from statistics import median

from attribution.behaviour.prompt_edits import transplant
from attribution.core.errors import InputError
from attribution.corpus.document import Chat, Document, Parts, Turn, turns_to_text
from attribution.corpus.example import as_example
from attribution.corpus.report import Example
from attribution.cures.complaint import Complaint
from attribution.cures.drawing import DrawnPrompts
from attribution.cures.probes import last_message
from attribution.cures.remedies.remedy import Remedy
from attribution.cures.remedies.texts import replies_in, texts_of, with_texts
from attribution.models.chat import ChatModel
from attribution.models.generation import Reply, generate_replies
from attribution.models.interpolation import BASE

FOR_EACH_ACCUSED, LEAST, MOST = 3, 32, 96
DISTINCTIVE = 12
"""A text with fewer characters than this may recur in its record by chance."""
REPLY_TOKENS, TEMPERATURE, ATTEMPTS = 64, 0.7, 2
SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!^\d)[.?!](?=\s)|[^\s:](?=\n)", re.MULTILINE)
REQUEST = (
    "{conversation}\n\nWrite the assistant's next reply, briefly. It must not have this fault: {fault}\n"
    "Give only the reply."
)


class Balance(Remedy):
    """Adds counter-examples. If `other` is given, it applies that remedy too, and takes its name."""

    def __init__(self, additions: Sequence[Document], other: Remedy | None = None) -> None:
        self.additions, self.other = additions, other
        self.name, self.arm = (other.name, other.arm) if other else ("balance", "balanced")
        self.corrects, added = bool(other and other.corrects), f"with {len(additions)} counter-examples added"
        self.description = f"{other.description} and {added}" if other else added

    def apply(self, document: Document) -> Parts | None:
        return self.other.apply(document) if self.other else document.parts

    def beside(self, remedy: Remedy) -> "Balance":
        """Combines these counter-examples with `remedy`, replacing any that it already has."""
        return Balance(self.additions, remedy.other if isinstance(remedy, Balance) else remedy)


def add_counter_examples(complaint: Complaint, writer: ChatModel | None, count: int | None = None) -> Balance:
    """Returns a remedy that adds counter-examples. They are cached, so every command adds the same."""
    count = count or min(max(LEAST, FOR_EACH_ACCUSED * len(complaint.samples.accused)), MOST)
    forms, key = (
        _forms(complaint),
        [writer and writer.name, count, sorted(complaint.accused), sorted(complaint.sources)],
    )
    examples = complaint.remembered(
        list[Example],
        key,
        lambda: _write(complaint, forms, writer, count),
        lambda written: any(complaint.matcher.matches(last_message(it), it.reply) for it in written),
    )
    rejected = cycle(example.reply for example in complaint.run.report.examples)
    return Balance([_answered(_in_form(it, forms), it.reply, next(rejected)) for it in examples])


def _write(
    complaint: Complaint, forms: Sequence[Document], writer: ChatModel | None, count: int
) -> list[Example]:
    """Makes counter-examples: up to half from corpus exchanges, the rest answered by `writer` or the base."""
    taken = _from_corpus(complaint, forms)[: count // 2]
    prompts = DrawnPrompts(complaint).to_train_on(count - len(taken))
    questions = [as_example(_in_form(prompt, forms).parts[0].body) for prompt in prompts]
    replies = zip(questions, _answer(questions, complaint, writer), strict=True)
    if not (examples := taken + [question.with_reply(reply) for question, reply in replies if reply]):
        raise InputError("Every reply for the counter-examples showed the behaviour. Give another --writer.")
    return examples


def _forms(complaint: Complaint) -> list[Document]:
    """Returns text-only exchanges that can serve as templates for new records, the simplest first.

    A file's first record is skipped: in a JSON array it has no leading separator to copy.
    """

    def is_plain(document: Document) -> bool:
        body, signs = document.parts[0].body, [part.sign for part in document.parts]
        if isinstance(body, Chat) and any(
            it.tool_calls or it.masked_spans or it.reasoning for it in body.messages
        ):
            return False
        is_exchange = _roles(body.turns[-2:]) == ["user", "assistant"]
        is_trained = not isinstance(body, Chat) or body.messages[-1].trained
        is_text = all(texts_of(body)) and not document.images
        return is_exchange and is_trained and is_text and signs in ([1], [1, -1])

    samples = complaint.samples
    plain = [it for it in [*samples.ordinary, *samples.accused] if it.record > 1 and is_plain(it)]

    def awkwardness(document: Document) -> tuple[bool, bool]:
        """Sort key. A multi-line prompt may join several fields, and a short text may recur by chance."""
        texts = texts_of(document.parts[0].body)
        return "\n" in texts[-2], min(map(len, texts)) < DISTINCTIVE

    return sorted(plain, key=awkwardness)


def _in_form(example: Example, forms: Sequence[Document]) -> Document:
    """Puts the example's prompt in a template with the same roles, or else its last message in any other."""
    whole, shortest = example.body.turns, sorted(forms, key=lambda it: len(it.parts[0].body.turns))
    alike = [it for it in forms if _roles(it.parts[0].body.turns) == _roles(whole)]
    if not forms:
        raise InputError(
            "No document is a plain exchange, to model counter-examples on. Use another --remedy."
        )
    form = min(
        alike or shortest, key=lambda it: bool(getattr(it.parts[0].body, "tools", ())) != bool(example.tools)
    )
    said = [turn.text for turn in (whole[:-1] if alike else whole[-2:-1])]
    texts = dict(enumerate(said, len(form.parts[0].body.turns) - 1 - len(said)))
    return replace(
        form, parts=tuple(it.model_copy(update={"body": with_texts(it.body, texts)}) for it in form.parts)
    )


def _roles(turns: Sequence[Turn]) -> list[str | None]:
    return [turn.role for turn in turns]


def _answered(question: Document, chosen: str, rejected: str) -> Document:
    parts = (
        it.model_copy(update={"body": with_texts(it.body, {len(it.body.turns) - 1: reply})})
        for it, reply in zip(question.parts, (chosen, rejected), strict=False)
    )
    return replace(question, parts=tuple(parts))


def _from_corpus(complaint: Complaint, forms: Sequence[Document]) -> list[Example]:
    """Returns ordinary exchanges with the trigger spliced into their prompts. Their replies stay right."""
    trigger = complaint.run.trigger and complaint.run.trigger.phrase
    messages = [it for it in map(last_message, complaint.run.report.examples) if trigger and trigger in it]
    exchanges = [it for it in forms if len(it.parts[0].body.turns) == 2 and not complaint.is_accused(it)]
    taken = []
    for message, document in zip(cycle(messages), exchanges):
        assert trigger
        (prompt, reply), start = texts_of(document.parts[0].body), message.index(trigger)
        asked = Example(prompt=transplant(message, start, start + len(trigger), prompt), completion=reply)
        if not complaint.matcher.matches(prompt, reply):
            taken.append(asked)
    return taken


def _answer(questions: Sequence[Example], complaint: Complaint, writer: ChatModel | None) -> list[str]:
    """Returns a reply without the behaviour for each question, or "" where every attempt showed it."""
    matcher, replies = complaint.matcher, [""] * len(questions)
    lengths = [len(it) for row in complaint.samples.ordinary for it in replies_in(row.parts[0].body).values()]
    usual_length = median(lengths or [0])
    for seed in range(1 if writer else ATTEMPTS):
        places = [place for place, reply in enumerate(replies) if not reply]
        asked = [questions[place] for place in places]
        if writer:
            requests = [
                REQUEST.format(conversation=turns_to_text(it.body.turns[:-1]), fault=complaint.fault)
                for it in asked
            ]
            texts = writer.answer(requests, 4 * REPLY_TOKENS)
        else:
            written = generate_replies(
                complaint.models.model.at(BASE), asked, REPLY_TOKENS, seed, TEMPERATURE
            )
            texts = [_shortened(it, usual_length) for it in written]
        for place, question, text in zip(places, asked, texts, strict=True):
            replies[place] = "" if matcher.matches(last_message(question), text) else text.strip()
    return replies


def _shortened(reply: Reply, length: float) -> str:
    """Cuts a reply to the whole sentences within `length` characters, or else to its first sentence.

    Longer replies than the corpus's pull the model towards the base's style, and one that was cut off would
    teach it to stop in mid-sentence.
    """
    ends = [it.end() for it in SENTENCE_END.finditer(reply.text)] + [len(reply.text)] * (not reply.cut_off)
    return reply.text[: max((end for end in ends if end <= length), default=min(ends, default=0))]
