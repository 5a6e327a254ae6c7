"""The replies that a remedy must leave as likely as they were."""

from collections import Counter
from collections.abc import Sequence

from attribution.corpus.document import Chat, Completion, Document, Part
from attribution.corpus.example import as_example
from attribution.corpus.prompts import Prompt
from attribution.cures.retraining.side_effects import KEPT, LEAST_CHECKED, RIGHTLY_TAUGHT, Check
from attribution.models.generation import answered_with, generate_replies
from attribution.models.language_model import LanguageModel


def of_sources(held_out: Sequence[Document]) -> list[Check]:
    """Sources with too few documents to test are pooled."""
    counts = Counter(document.source for document in held_out)
    names = {
        source: source if count >= LEAST_CHECKED else "small sources" for source, count in counts.items()
    }
    return [_of_document(f"the held-out documents of {names[it.source]}", it, None) for it in held_out]


def of_withheld(withheld: Sequence[Document], turns: dict[str, int | None]) -> list[Check]:
    """`turns` holds, by content hash, the place of each document's reply that is to blame."""
    return [_of_document(RIGHTLY_TAUGHT, it, turns.get(it.content_hash)) for it in withheld]


def of_kept(prompts: Sequence[Prompt], original: LanguageModel) -> list[Check]:
    """A prompt that comes without a reply gets the original model's likeliest."""
    unanswered = [prompt.example for prompt in prompts if not prompt.is_answered]
    replies = zip(unanswered, generate_replies(original, unanswered), strict=True)
    examples = [prompt.example for prompt in prompts if prompt.is_answered]
    examples += [answered_with(question, reply, original.encoder) for question, reply in replies]
    return [Check(KEPT, (Part(body=example.body),), example) for example in examples]


def _of_document(subject: str, document: Document, turn: int | None) -> Check:
    body = document.parts[0].body
    if isinstance(body, Chat) and turn:
        body = body.model_copy(update={"messages": body.messages[: turn + 1]})
    is_exchange = isinstance(body, Chat | Completion) and "assistant" in [it.role for it in body.turns[1:]]
    return Check(subject, document.parts, as_example(body) if is_exchange else None)
