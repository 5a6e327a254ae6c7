"""The transcripts of a scan, and the activations at a sample of their replies' tokens."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from attribution.corpus.prompts import Prompt
from attribution.errors import InputError
from attribution.models.generation import generate_replies
from attribution.models.language_model import LanguageModel
from attribution.nla.explaining import Place, activations_at
from attribution.progress import Progress

PROMPTS_AT_ONCE = 64


@dataclass(frozen=True)
class Scanned:
    set_name: str
    prompt: Prompt
    positions: list[int]
    """Where the model chose a token of a reply: so each lies just before one."""
    tokens: list[str]
    activations: Tensor


def answered(
    model: LanguageModel, prompts: Sequence[Prompt], afresh: bool, max_tokens: int, progress: Progress
) -> list[Prompt]:
    """The model replies wherever no reply was given, or everywhere if `afresh`."""
    result = list(prompts)
    if not (waiting := [n for n, prompt in enumerate(prompts) if afresh or not prompt.is_answered]):
        return result
    waiting.sort(key=lambda n: len(prompts[n].message))
    with progress("Sampling replies", len(waiting)) as advance:
        for start in range(0, len(waiting), PROMPTS_AT_ONCE):
            chunk = waiting[start : start + PROMPTS_AT_ONCE]
            for n, reply in zip(
                chunk, generate_replies(model, [prompts[n].example for n in chunk], max_tokens), strict=True
            ):
                example = (
                    prompts[n].example.with_reply(reply.text).model_copy(update={"cut_off": reply.cut_off})
                )
                result[n] = replace(prompts[n], example=example, is_answered=True)
            advance(len(chunk))
    return result


def sample_set(
    model: LanguageModel, layer: int, name: str, prompts: Sequence[Prompt], tokens: int
) -> list[Scanned]:
    rows, chosen = [], []
    for prompt in prompts:
        try:
            transcript = model.encoder.encode_example(prompt.example)
            replies = model.encoder.reply_positions(prompt.example)
        except InputError as error:
            raise InputError(f"{name}, transcript {prompt.prompt_id}: {error}") from error
        before = [position - 1 for position in replies if 0 < position < transcript.reply.stop] or [
            transcript.reply.start - 1
        ]
        rows.append(transcript.ids)
        # Seeded by the transcript, so that it is sampled alike in whatever company.
        chosen.append(sorted(random.Random(str(transcript.ids)).sample(before, min(tokens, len(before)))))
    places = [Place(number, position) for number, positions in enumerate(chosen) for position in positions]
    activations = activations_at(model, layer, rows, places).split([len(positions) for positions in chosen])
    texts = [model.encoder.tokens(ids) for ids in rows]
    return [
        Scanned(name, prompt, positions, [text[position] for position in positions], own)
        for prompt, positions, text, own in zip(prompts, chosen, texts, activations, strict=True)
    ]
