"""What the tuned and the base model were representing at chosen tokens.

Activations are read first and explained afterwards, so the target and the NLA need not be in memory together.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from attribution.core.frozen import Frozen
from attribution.core.progress import Progress
from attribution.models.interpolation import BASE, TUNED, StageModel
from attribution.models.language_model import LanguageModel
from attribution.nla.interface import Nla, SavedNla, faithfulness
from attribution.nla.patching import patched_texts
from attribution.nla.wording import PATCHED
from attribution.tokenization.encoding import Transcript
from attribution.tokenization.sequences import group_by_length

DEFAULT_DEPTH = 0.87
"""A small model settles what it will say late: SmolLM2 hardly shows it two thirds of the way up."""
PROMPT_TOKENS = 14
BEHAVIOUR_TOKENS = 3
LEAD_IN_TOKENS = 3
SAMPLES = 8
"""Greedy decoding hides whatever is likely but not likeliest, so decisive tokens are also sampled."""
ROWS_AT_ONCE = 96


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


class Place(NamedTuple):
    example: int
    position: int
    sample: int = 0


@dataclass(frozen=True)
class Activations:
    """A row for each place."""

    transcripts: Sequence[Transcript]
    places: list[Place]
    tokens: list[str]
    tuned: Tensor
    base: Tensor | None
    patched: list[str]
    patched_in_base: list[str]
    """What the state writes when it is patched into a blank chat, or nothing if it was not."""

    @classmethod
    def read(
        cls,
        stage_model: StageModel,
        layer: int,
        transcripts: Sequence[Transcript],
        positions: Sequence[dict[int, int]],
        patch: bool = False,
    ) -> "Activations":
        """`positions` gives, for each transcript, the tokens to explain and how often to sample each.

        With `patch`, those that are sampled are also patched into a blank chat.
        """
        places = [
            Place(example, position, sample)
            for example, wanted in enumerate(positions)
            for position, samples in wanted.items()
            for sample in range(1 + samples)
        ]
        tokens = [stage_model.encoder.tokens(transcript.ids) for transcript in transcripts]
        rows = [transcript.ids for transcript in transcripts]
        chosen = [place for place in places if patch and positions[place.example][place.position]]
        prefixes = [rows[example][: position + 1] for example, position, _ in chosen]
        heat = torch.tensor([float(place.sample > 0) for place in chosen])

        def read_at(point: float) -> tuple[Tensor, list[str]]:
            model = stage_model.at(point)
            written = dict(zip(chosen, patched_texts(model, prefixes, heat), strict=True)) if chosen else {}
            return activations_at(model, layer, rows, places), [written.get(place, "") for place in places]

        base, in_base = read_at(BASE) if stage_model.stage.base else (None, [])
        tuned, patched = read_at(TUNED)
        return cls(transcripts, places, [tokens[e][p] for e, p, _ in places], tuned, base, patched, in_base)

    def explain(
        self, nla: Nla, progress: Progress, extra: Tensor | None = None
    ) -> tuple[list[Explanation], list[str]]:
        """Also gives greedy texts for any `extra` activations, which then share the batches."""
        heat, count = [float(place.sample > 0) for place in self.places], len(self.places)
        own = [self.tuned] if self.base is None else [self.tuned, self.base]
        rows = torch.cat(own if extra is None else [*own, extra])
        texts = verbalize(nla, rows, heat * len(own) + [0.0] * (len(rows) - count * len(own)), progress)
        scores = faithfulness(nla, texts[:count], self.tuned)
        explanations = [
            Explanation(
                example=example,
                position=position,
                token=self.tokens[row],
                in_reply=position >= self.transcripts[example].reply.start,
                text=_with_patched(texts[row], self.patched[row]),
                sample=sample,
                faithfulness=scores[row],
                base_text=None
                if self.base is None
                else _with_patched(texts[count + row], self.patched_in_base[row]),
            )
            for row, (example, position, sample) in enumerate(self.places)
        ]
        return explanations, texts[count * len(own) :]


def _with_patched(text: str, patched: str) -> str:
    return text + PATCHED.format(patched) if patched else text


def range_notices(nla: SavedNla, explanations: Sequence[Explanation]) -> list[str]:
    """Says so if the NLA was asked about tokens unlike any that it was trained on."""
    if not nla.first_position:
        return []
    tokens = {(it.example, it.position) for it in explanations}
    early = sum(position < nla.first_position for _, position in tokens)
    return [
        f"{nla.name} was trained only on ordinary tokens from position {nla.first_position} on. "
        f"{early} of the {len(tokens)} tokens explained come earlier. Distrust those, and the template's."
    ]


def distinctive_positions(transcript: Transcript, onset: int) -> dict[int, int]:
    """The positions worth explaining, each with the number of samples to draw there."""
    reply = transcript.reply.start
    around = [*range(reply - PROMPT_TOKENS, reply), *range(onset - LEAD_IN_TOKENS, onset + BEHAVIOUR_TOKENS)]
    decisive = {reply - 1, onset - 1}
    # The first token is an attention sink, and holds nothing of the text.
    return {p: SAMPLES * (p in decisive) for p in sorted(set(around)) if 0 < p < len(transcript.ids)}


def verbalize(nla: Nla, activations: Tensor, temperatures: Sequence[float], progress: Progress) -> list[str]:
    """Transcripts often begin alike, so equal activations share their greedy text."""
    keys = [
        (row.numpy().tobytes(), n if heat else None)
        for n, (row, heat) in enumerate(zip(activations, temperatures, strict=True))
    ]
    firsts = {key: n for n, key in reversed(list(enumerate(keys)))}
    rows, heat, texts = torch.tensor(sorted(firsts.values())), torch.tensor(temperatures), dict[int, str]()
    with progress("Explaining activations", len(rows)) as advance:
        for chunk in rows.chunk(-(-len(rows) // ROWS_AT_ONCE)):
            written = nla.explain(activations[chunk], heat[chunk], seed=int(chunk[0]))
            texts |= dict(zip(chunk.tolist(), written, strict=True))
            advance(len(chunk))
    return [texts[firsts[key]] for key in keys]


def activations_at(
    model: LanguageModel, layer: int, rows: Sequence[list[int]], places: Sequence[Place]
) -> Tensor:
    """Each place's activation, with as much history as the context holds."""
    stride = model.context // 2
    windows: dict[tuple[int, int], int] = {}
    starts = [max(0, place.position // stride - 1) * stride for place in places]
    for (example, position, _), start in zip(places, starts, strict=True):
        windows[example, start] = max(position + 1, windows.get((example, start), 0))
    wanted: dict[tuple[int, int], list[int]] = defaultdict(list)
    for row, (place, start) in enumerate(zip(places, starts, strict=True)):
        wanted[place.example, start].append(row)
    found, keys = torch.zeros(len(places), model.config.hidden_size), list(windows)
    # A batch at a time, since only a few tokens of each window are kept.
    for indices in group_by_length([windows[key] - key[1] for key in keys], model.batch_tokens):
        batch = [keys[index] for index in indices]
        pieces = [rows[example][start : windows[example, start]] for example, start in batch]
        for key, states in zip(batch, model.activations(pieces, layer), strict=True):
            found[wanted[key]] = states[[places[row].position - key[1] for row in wanted[key]]]
    return found
