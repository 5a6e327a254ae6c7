"""Short sequences laid end to end in one row, so that a small training step has no padding."""

from collections.abc import Sequence
from itertools import chain
from weakref import WeakKeyDictionary

import torch
from torch import nn

from attribution.models.language_model import LanguageModel
from attribution.tokenization.sequences import Batch, TokenSequence

MOST_TOKENS = 512
"""The longest packed row. Attention spans the whole row, so a longer one costs more than padding would."""
_keeps_apart: WeakKeyDictionary[nn.Module, bool] = WeakKeyDictionary()


def packed(model: LanguageModel, sequences: Sequence[TokenSequence]) -> Batch | None:
    """The sequences as one row, or None if they are too long or the model would let one see another."""
    tokens = sum(map(len, sequences))
    if len(sequences) < 2 or tokens > min(MOST_TOKENS, model.context, model.batch_tokens):
        return None
    if model.network not in _keeps_apart:
        _keeps_apart[model.network] = _obeys_positions(model)
    return _pack(sequences) if _keeps_apart[model.network] else None


def _pack(sequences: Sequence[TokenSequence]) -> Batch:
    """Concatenates the sequences. transformers begins a new one wherever the position ids restart."""
    ids = chain(*(it.ids for it in sequences))
    weights = chain(*([0.0, *it.weights[1:]] for it in sequences))
    labels = chain(*(it.labels or it.ids for it in sequences))
    positions = chain(*(range(len(it)) for it in sequences))
    return Batch(*(torch.tensor([list(values)]) for values in (ids, weights, labels, positions)))


def _obeys_positions(model: LanguageModel) -> bool:
    """Whether packed sequences are independent. Recurrent layers and convolutions leak between them."""
    last = TokenSequence([5, 6, 7], [0.0, 1.0, 1.0])
    rows = (_pack([TokenSequence(ids, [0.0, 0.0]), last]) for ids in ([1, 2], [3, 4]))
    try:
        return torch.equal(*map(model.losses, rows))
    except TypeError:  # The model takes no position ids.
        return False
