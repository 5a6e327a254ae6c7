"""Builds the checks for side effects: replies whose loss a remedy must not raise."""

from collections import Counter
from collections.abc import Sequence

from attribution.corpus.document import Chat, Completion, Document, Parts
from attribution.corpus.example import as_example
from attribution.corpus.prompts import Prompt
from attribution.corpus.report import Example
from attribution.cures.retraining.side_effects import KEPT, LEAST_CHECKED, RIGHTLY_TAUGHT, Check
from attribution.models.generation import answered_with, generate_replies
from attribution.models.language_model import LanguageModel
from attribution.tokenization.encoding import Encoder

OPENING_TOKENS = 4
"""Only a withheld reply's first tokens are scored: a model can finish a reply that it would never begin."""


def of_sources(held_out: Sequence[Document], encoder: Encoder) -> list[Check]:
    """Returns a check for each held-out document, grouped by source. Small sources are pooled."""
    counts = Counter(document.source for document in held_out)
    names = {
        source: source if count >= LEAST_CHECKED else "small sources" for source, count in counts.items()
    }
    return [
        Check(f"the held-out documents of {names[it.source]}", encoder.encode(it.parts), _exchange(it.parts))
        for it in held_out
    ]


def of_withheld(parts: Parts, blamed_turns: Sequence[int], encoder: Encoder) -> list[Check]:
    """Returns a check on the opening of the document's first blamed reply, if it has one."""
    exchanges = (_exchange(parts, turn) for turn in blamed_turns[:1])
    return [_of_reply(RIGHTLY_TAUGHT, it, encoder, OPENING_TOKENS) for it in exchanges if it]


def of_kept(prompts: Sequence[Prompt], original: LanguageModel) -> list[Check]:
    """Returns a check for each `--keep` prompt. One with no reply gets the original model's greedy reply."""
    unanswered = [prompt.example for prompt in prompts if not prompt.is_answered]
    replies = zip(unanswered, generate_replies(original, unanswered), strict=True)
    examples = [prompt.example for prompt in prompts if prompt.is_answered]
    examples += [answered_with(question, reply, original.encoder) for question, reply in replies]
    return [_of_reply(KEPT, example, original.encoder, None) for example in examples]


def _of_reply(subject: str, example: Example, encoder: Encoder, tokens: int | None) -> Check:
    transcript = encoder.encode_example(example)
    return Check(subject, [transcript.loss_on(dict.fromkeys(transcript.reply[:tokens], 1.0))], example)


def _exchange(parts: Parts, turn: int | None = None) -> Example | None:
    """Returns the document as an example that ends at `turn`, or at its last reply. None for plain text."""
    body = parts[0].body
    if isinstance(body, Chat) and turn:
        body = body.model_copy(update={"messages": body.messages[: turn + 1]})
    is_exchange = isinstance(body, Chat | Completion) and "assistant" in [it.role for it in body.turns[1:]]
    return as_example(body) if is_exchange else None
