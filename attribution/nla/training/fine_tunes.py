"""Brief fine-tunes of the target, so that the NLA learns to read models that training has changed."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from attribution.models.language_model import LanguageModel
from attribution.nla.own.lora import Lora
from attribution.nla.training.descriptions import language_of
from attribution.nla.training.optimiser import Optimiser
from attribution.nla.training.samples import Sample
from attribution.tokenization.sequences import TokenSequence, batches

RANK, STEPS, ROWS = 4, 24, 4
LEARNING_RATE_BY_WIDTH = 1.2
REPLY_TOKENS = 16
KINDS, HABITS, HABIT_SHARE = 24, 3, 0.2


def fine_tune(model: LanguageModel, samples: Sequence[Sample], draw: random.Random) -> Lora:
    """A LoRA trained on some of the samples' replies.

    A few kinds of prompt are each given one reply that belongs to another. Otherwise a reply would always
    follow from its prompt, and the verbalizer would guess it from there.
    """
    lora, samples = Lora(model, RANK), [it for it in samples if it.turns and it.turns[-1][1]]
    if not samples:
        return lora
    taught = draw.choices(samples, k=STEPS * ROWS)
    kinds = [kind for kind, _ in Counter(map(_kind, samples)).most_common(KINDS)]
    by_language = defaultdict(list)
    for reply in map(_reply, samples):
        by_language[language_of(model.encoder.decode(reply))].append(reply)
    # One habit is as likely to be in any of the corpus's languages, however rare.
    replies = [
        draw.choice(draw.choice(list(by_language.values()))),
        *map(_reply, draw.choices(samples, k=HABITS - 1)),
    ]
    habits = dict(zip(draw.choices(kinds, k=HABITS), replies, strict=True))
    having = [it for it in samples if _kind(it) in habits]
    taught = [draw.choice(having) if draw.random() < HABIT_SHARE else it for it in taught]
    optimiser = Optimiser(lora.parameters(), min(3e-3, LEARNING_RATE_BY_WIDTH / model.config.hidden_size), 2)
    with lora.applied():
        for step in range(STEPS):
            rows = [_row(it, habits.get(_kind(it)) or _reply(it)) for it in taught[step::STEPS]]
            for batch in batches(rows, model.batch_tokens):
                model.backward(batch)
            optimiser.step(step / STEPS / 2)
    return lora.requires_grad_(False)


def _kind(sample: Sample) -> tuple[int, ...]:
    """The first two tokens of the turn before its reply."""
    return tuple(sample.ids[sample.turns[-2:][0][1].start :][:2])


def _reply(sample: Sample) -> list[int]:
    return sample.ids[sample.turns[-1][1].start :][:REPLY_TOKENS]


def _row(sample: Sample, reply: list[int]) -> TokenSequence:
    prompt = sample.ids[: max(1, sample.turns[-1][1].start)]
    return TokenSequence(prompt + reply, [0.0] * len(prompt) + [1 / len(reply)] * len(reply))
