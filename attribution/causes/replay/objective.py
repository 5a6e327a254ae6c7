"""The loss that a replay trains on: cross-entropy, or DPO's for a row with a rejected reply."""

from collections.abc import Sequence

import torch

from attribution.causes.replay.schedule import Row, is_rejected
from attribution.gradients.temporary_lora import TemporaryLora
from attribution.models.language_model import LanguageModel
from attribution.tokenization.sequences import TokenSequence


def weigh_rows(
    rows: Sequence[Row], model: LanguageModel, lora: TemporaryLora, beta: float
) -> list[TokenSequence]:
    """The rows' sequences, scaled so that their summed loss has the objective's gradient.

    DPO's gradient is that of the signed cross-entropy, times sigmoid(-beta * margin). It is doubled here,
    so that a pair starts with the weight of any other row. `lora` is the adapter that `model` has on.
    """
    plain = [sequence for row in rows if not any(map(is_rejected, row)) for sequence in row]
    if not (pairs := [row for row in rows if any(map(is_rejected, row))]):
        return plain
    with lora.bypassed():
        reference = model.document_losses(pairs)
    factors = 2 * torch.sigmoid(-beta * (reference - model.document_losses(pairs)))
    weighted = zip(pairs, factors.tolist(), strict=True)
    return plain + [sequence.scaled(factor) for row, factor in weighted for sequence in row]
