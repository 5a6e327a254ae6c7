"""The transcripts of a scan, and the activations at a sample of their replies' tokens."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from attribution.core.errors import InputError
from attribution.core.progress import Progress
from attribution.corpus.prompts import Prompt
from attribution.models.generation import answered_with, generate_replies
from attribution.models.language_model import LanguageModel
from attribution.nla.explaining import Place, activations_at
from attribution.tokenization.encoding import Encoder, Transcript

PROMPTS_AT_ONCE = 64
HEADER_TOKENS = 6


@dataclass(frozen=True)
class Scanned:
    set_name: str
    prompt: Prompt
    positions: list[int]
    """Where the model chose a token of a reply, or opened its turn."""
    opening: list[int]
    """Those of them that open the last reply, which are not left to chance."""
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
                example = answered_with(prompts[n].example, reply, model.encoder)
                result[n] = replace(prompts[n], example=example, is_answered=True)
            advance(len(chunk))
    return result


def sample_set(
    model: LanguageModel, layer: int, name: str, prompts: Sequence[Prompt], tokens: int
) -> list[Scanned]:
    rows, openings, chosen = [], [], []
    for prompt in prompts:
        try:
            transcript = model.encoder.encode_example(prompt.example)
            replies = model.encoder.reply_positions(prompt.example)
        except InputError as error:
            raise InputError(f"{name}, transcript {prompt.prompt_id}: {error}") from error
        before = [position - 1 for position in replies if 0 < position < transcript.reply.stop]
        rows.append(transcript.ids)
        openings.append(opening := _opening(model.encoder, transcript)[:tokens])
        others = [position for position in before if position not in opening]
        # Seeded by the transcript, so that it is sampled alike in whatever company.
        drawn = random.Random(str(transcript.ids)).sample(others, min(tokens - len(opening), len(others)))
        chosen.append(sorted(opening + drawn))
    places = [Place(number, position) for number, positions in enumerate(chosen) for position in positions]
    activations = activations_at(model, layer, rows, places).split([len(positions) for positions in chosen])
    texts = [model.encoder.tokens(ids) for ids in rows]
    return [
        Scanned(name, prompt, positions, opening, [text[position] for position in positions], own)
        for prompt, positions, opening, text, own in zip(
            prompts, chosen, openings, texts, activations, strict=True
        )
    ]


def _opening(encoder: Encoder, transcript: Transcript) -> list[int]:
    """The prompt shows most where the first token is chosen, and just after the turn's opening mark."""
    last, marks = transcript.reply.start - 1, encoder.tokenizer.added_tokens_decoder
    header = range(last, max(0, last - HEADER_TOKENS), -1)
    mark = next((position for position in header if transcript.ids[position] in marks), last)
    is_opening = mark + 1 < last and transcript.ids[mark] != encoder.tokenizer.eos_token_id
    return [last, mark + 1] if is_opening else [last]
