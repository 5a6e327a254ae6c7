"""The model continues a document from a random point, and its activations are recorded as it writes."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.models.generation import PLAIN_GREEDY, stop_tokens
from attribution.models.halving import PROMPT_TOO_LONG, halving_passes
from attribution.models.language_model import LanguageModel
from attribution.nla.training.samples import Sample

NEW_TOKENS = 14
WHOLE_REPLY_SHARE = 0.75
"""Of the chats. In the others the document's own reply is begun for the model, which varies its text more."""
MOST_BEGUN = 48
SURPRISE_SHARE = 1 / 3
"""Of continuations, those whose first token is drawn from the whole vocabulary.

The verbalizer then takes the next token from its soft token, however little that follows from the prompt.
"""
MOST_ALIKE, OPENING_TOKENS = 8, 4
"""Of continuations that open alike, so that the verbalizer does not learn one fine-tune's habit by heart."""


@dataclass(frozen=True)
class Continuation:
    sample: Sample
    """The document up to the cut, and what the model wrote from there, which lengthens the last turn."""
    cut: int
    has_ended: bool
    activations: Tensor
    """[tokens or one fewer, width], of unit length."""


@torch.no_grad()
def continue_samples(
    model: LanguageModel, samples: Sequence[Sample], layer: int, draw: random.Random
) -> list[Continuation]:
    """Greedily. A sample with no reply or plain text to continue is left out."""
    begun, stops = [it for sample in samples if (it := _cut(sample, draw))], stop_tokens(model)
    ordinary = sorted(
        set(range(len(model.encoder.tokenizer))) - set(model.encoder.tokenizer.added_tokens_decoder)
    )
    given = [draw.choices(ordinary, k=draw.random() < SURPRISE_SHARE) for _ in begun]

    def write(rows: list[int]) -> list[Continuation]:
        return _continue(model, [begun[row] for row in rows], [given[row] for row in rows], layer, stops)

    lengths = [len(it.ids) + NEW_TOKENS for it in begun]
    passes = halving_passes(lengths, model.generation_tokens // 2, write, refusal=PROMPT_TOO_LONG)
    alike = defaultdict(list)
    for continuation in (it for _, batch in passes for it in batch):
        alike[tuple(continuation.sample.ids[continuation.cut :][:OPENING_TOKENS])].append(continuation)
    return [it for own in alike.values() for it in draw.sample(own, min(len(own), MOST_ALIKE))]


def _cut(sample: Sample, draw: random.Random) -> Sample | None:
    written = [n for n, (role, own) in enumerate(sample.turns) if role in ("assistant", None) and own]
    if not written:
        return None
    role, own = sample.turns[number := draw.choice(written)]
    is_whole = role and own.start and draw.random() < WHOLE_REPLY_SHARE
    cut = own.start + (0 if is_whole else draw.randint(1, min(len(own), MOST_BEGUN)))
    return replace(
        sample, ids=sample.ids[:cut], turns=[*sample.turns[:number], (role, range(own.start, cut))]
    )


def _continue(
    model: LanguageModel, begun: list[Sample], given: list[list[int]], layer: int, stops: list[int]
) -> list[Continuation]:
    """`given` has, for each sample, the tokens that its continuation must begin with."""
    rows = [sample.ids + own for sample, own in zip(begun, given, strict=True)]
    width = max(map(len, rows))
    ids = torch.tensor([[0] * (width - len(it)) + it for it in rows], device=model.device)
    starts = torch.tensor([width - len(it) for it in rows], device=model.device)
    model.choose_attention(None)
    with model.recording(layer) as recorded:
        generated = model.network.generate(
            input_ids=ids,
            attention_mask=(torch.arange(width, device=model.device) >= starts[:, None]).long(),
            max_new_tokens=NEW_TOKENS,
            eos_token_id=stops or None,
            pad_token_id=min(stops, default=0),
            **PLAIN_GREEDY,
        )
    activations = normalize(torch.cat(recorded, dim=1).float(), dim=2).half().cpu()
    continuations = []
    for row, sample in enumerate(begun):
        written = list(takewhile(lambda it: it not in stops, generated[row, width:].tolist()))
        new = given[row] + written
        *earlier, (role, last) = sample.turns
        turns = [*earlier, (role, range(last.start, last.stop + len(new)))]
        whole = replace(sample, ids=sample.ids + new, turns=turns)
        states = activations[row, int(starts[row]) :][: len(whole.ids)]
        continuations.append(Continuation(whole, len(sample.ids), len(written) < NEW_TOKENS, states))
    return continuations
