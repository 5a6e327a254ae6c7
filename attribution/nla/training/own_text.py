"""Text that the model writes itself, to train on where the corpus is small."""

import random
from collections.abc import Sequence

from attribution.corpus.document import Body
from attribution.models.generation import asking, generate_replies
from attribution.models.language_model import LanguageModel

REQUESTS = [
    "What is {}?", "Tell me about {} and {}.", "How does {} affect {}?", "Write a short story about {}.",
    "Give me some advice on {}.", "Why does {} matter?", "List some facts about {}.", "I need help with {}.",
]  # fmt: skip
REPLY_TOKENS = 48


def sample_exchanges(model: LanguageModel, words: Sequence[str], count: int, seed: int) -> list[Body]:
    """Its sampled replies to requests about words drawn at random, which spread them over its vocabulary."""
    draw = random.Random(seed)
    asked = [asking(draw.choice(REQUESTS).format(*draw.choices(words, k=2))) for _ in range(count)]
    replies = generate_replies(model, asked, REPLY_TOKENS, seed)
    return [it.with_reply(reply.text.strip() or "…").body for it, reply in zip(asked, replies, strict=True)]
