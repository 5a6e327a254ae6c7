"""What the tuned and the base model were representing, before and at a behaviour."""

from collections.abc import Sequence

import torch
from torch import Tensor

from attribution.corpus.document import Frozen
from attribution.models.encoding import Transcript
from attribution.models.interpolation import BASE, TUNED, StageModel
from attribution.models.language_model import LanguageModel
from attribution.nla.autoencoder import Nla
from attribution.progress import Progress, no_progress

PROMPT_TOKENS = 14
BEHAVIOUR_TOKENS = 6
LEAD_IN_TOKENS = 4
SAMPLES = 8
"""Greedy decoding hides whatever is likely but not likeliest, so decisive tokens are also sampled."""
MAX_EXAMPLES = 8
ROWS_AT_ONCE = 64


class Explanation(Frozen):
    example: int
    position: int
    token: str
    in_reply: bool
    text: str
    sample: int
    """0 is the greedy explanation."""
    faithfulness: float
    """The cosine between the activation and the one reconstructed from `text`, both centred."""
    base_text: str | None
    """The same token's explanation in the base model."""


def telling_positions(transcript: Transcript, onset: int) -> dict[int, int]:
    """The positions worth explaining, each with the number of samples to draw there."""
    reply = transcript.reply.start
    around = [*range(reply - PROMPT_TOKENS, reply), *range(onset - LEAD_IN_TOKENS, onset + BEHAVIOUR_TOKENS)]
    decisive = {reply - 1, onset - 1}
    return {p: SAMPLES * (p in decisive) for p in sorted(set(around)) if 0 <= p < len(transcript.ids)}


def explain_transcripts(
    nla: Nla,
    stage: StageModel,
    transcripts: Sequence[Transcript],
    positions: Sequence[dict[int, int]],
    progress: Progress = no_progress,
) -> list[Explanation]:
    places = [
        (example, position, sample)
        for example, wanted in enumerate(positions)
        for position, samples in wanted.items()
        for sample in range(1 + samples)
    ]
    temperatures = torch.tensor([float(sample > 0) for *_, sample in places])
    fractions = [TUNED, BASE] if stage.stage.base else [TUNED]
    activations = [_read(stage.at(fraction), nla.card.layer, transcripts, places) for fraction in fractions]
    texts: list[list[str]] = [[] for _ in fractions]
    with progress("Explaining activations", len(places) * len(fractions)) as advance:
        for written, rows in zip(texts, activations, strict=True):
            for chunk, heat in zip(rows.split(ROWS_AT_ONCE), temperatures.split(ROWS_AT_ONCE), strict=True):
                written += nla.explain(chunk, heat, seed=len(written))
                advance(len(chunk))
        scores = nla.faithfulness(texts[0], activations[0])
    tokens = [stage.encoder.tokens(transcript.ids) for transcript in transcripts]
    return [
        Explanation(
            example=example,
            position=position,
            token=tokens[example][position],
            in_reply=position >= transcripts[example].reply.start,
            text=texts[0][row],
            sample=sample,
            faithfulness=scores[row],
            base_text=texts[1][row] if stage.stage.base else None,
        )
        for row, (example, position, sample) in enumerate(places)
    ]


def _read(
    model: LanguageModel, layer: int, transcripts: Sequence[Transcript], places: list[tuple[int, int, int]]
) -> Tensor:
    """Each place's activation, with as much history as the context holds."""
    stride = model.context // 2
    windows: dict[tuple[int, int], int] = {}
    starts = [max(0, position // stride - 1) * stride for _, position, _ in places]
    for (example, position, _), start in zip(places, starts, strict=True):
        windows[example, start] = max(position + 1, windows.get((example, start), 0))
    rows = [transcripts[example].ids[start:end] for (example, start), end in windows.items()]
    states = dict(zip(windows, model.activations(rows, layer), strict=True))
    return torch.stack([states[e, start][p - start] for (e, p, _), start in zip(places, starts, strict=True)])
