"""Documents run through the frozen target: an activation for each token, and what surrounds it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from attribution.corpus.document import Body, Turn
from attribution.models.language_model import LanguageModel
from attribution.models.sequences import group_by_length, pad

MAX_TOKENS = 160
"""Many short documents teach a verbalizer more than a few long ones."""


@dataclass(frozen=True)
class Sample:
    """The opening of one document."""

    ids: list[int]
    tokens: list[str]
    turns: list[Turn]
    spans: list[tuple[int, int]]
    """Where each turn's own text lies in the joined tokens. The rest is the template's."""
    activations: Tensor
    predictions: list[int]
    """The target's likeliest next token at each position."""

    @property
    def ends(self) -> list[int]:
        return torch.tensor([len(token) for token in self.tokens]).cumsum(0).tolist()

    @property
    def is_content(self) -> list[bool]:
        return [any(start < end <= stop for start, stop in self.spans) for end in self.ends]


@torch.no_grad()
def take_samples(model: LanguageModel, bodies: Sequence[Body], layer: int) -> list[Sample]:
    rows = [model.encoder.encode_whole(body).ids[: min(MAX_TOKENS, model.context)] for body in bodies]
    samples = {}
    for indices in group_by_length([len(row) for row in rows], model.batch_tokens):
        with model.recording(layer) as recorded:
            hidden = model.hidden(pad([rows[index] for index in indices], torch.long).to(model.device))
        predictions = model.network.get_output_embeddings()(hidden).max(-1).indices
        for slot, index in enumerate(indices):
            ids, turns = rows[index], bodies[index].turns
            tokens = model.encoder.tokens(ids)
            activations = recorded[0][slot, : len(ids)].cpu().clone()
            spans = _locate(turns, "".join(tokens))
            samples[index] = Sample(
                ids, tokens, turns, spans, activations, predictions[slot, : len(ids)].tolist()
            )
    return [samples[index] for index in range(len(rows))]


def _locate(turns: list[Turn], text: str) -> list[tuple[int, int]]:
    spans, cursor = [], 0
    for turn in turns:
        content = turn.text.strip()
        found = text.find(content[:12], cursor)
        start = found if found >= 0 else len(text)
        cursor = start + len(content)
        spans.append((start, cursor))
    return spans
