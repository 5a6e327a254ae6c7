"""What the tuned and the base model were representing at chosen tokens.

Activations are read first and explained afterwards, so the target and the NLA need not be in memory together.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import xxhash
from torch import Tensor

from attribution.core.frozen import Frozen
from attribution.core.pass_cache import NO_CACHE, PassCache
from attribution.core.progress import Progress
from attribution.models.interpolation import BASE, TUNED, StageModel
from attribution.models.language_model import LanguageModel
from attribution.nla.interface import Nla, SavedNla, faithfulness
from attribution.tokenization.encoding import Transcript
from attribution.tokenization.sequences import group_by_length

DEFAULT_DEPTH = 0.87
"""A small model settles what it will say late: SmolLM2 hardly shows it two thirds of the way up."""
PROMPT_TOKENS = 14
LEAD_IN_TOKENS = 2
SAMPLES = 2
"""Greedy decoding hides whatever is likely but not likeliest, so decisive tokens are also sampled."""
ROWS_AT_ONCE = 96
WINDOW_STEP = 128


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

    @classmethod
    def read(
        cls,
        stage_model: StageModel,
        layer: int,
        transcripts: Sequence[Transcript],
        positions: Sequence[dict[int, int]],
    ) -> "Activations":
        """`positions` gives, for each transcript, the tokens to explain and how often to sample each."""
        places = [
            Place(example, position, sample)
            for example, wanted in enumerate(positions)
            for position, samples in wanted.items()
            for sample in range(1 + samples)
        ]
        tokens = [stage_model.encoder.tokens(transcript.ids) for transcript in transcripts]
        rows = [transcript.ids for transcript in transcripts]
        base = activations_at(stage_model.at(BASE), layer, rows, places) if stage_model.stage.base else None
        tuned = activations_at(stage_model.at(TUNED), layer, rows, places)
        return cls(transcripts, places, [tokens[e][p] for e, p, _ in places], tuned, base)

    def explain(
        self, nla: Nla, progress: Progress, extra: Tensor | None = None, cache: PassCache = NO_CACHE
    ) -> tuple[list[Explanation], list[str]]:
        """Also gives greedy texts for any `extra` activations, which then share the batches."""
        heat, count = [float(place.sample > 0) for place in self.places], len(self.places)
        rows = self.tuned if extra is None else torch.cat([self.tuned, extra])
        texts = verbalize(nla, rows, heat + [0.0] * (len(rows) - count), progress, cache.within(TUNED))
        in_base = None
        if self.base is not None:
            in_base = verbalize(nla.for_base(), self.base, heat, progress, cache.within(BASE))
        scores = faithfulness(nla, texts[:count], self.tuned, cache)
        explanations = [
            Explanation(
                example=example,
                position=position,
                token=self.tokens[row],
                in_reply=position >= self.transcripts[example].reply.start,
                text=texts[row],
                sample=sample,
                faithfulness=scores[row],
                base_text=in_base[row] if in_base else None,
            )
            for row, (example, position, sample) in enumerate(self.places)
        ]
        return explanations, texts[count:]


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


def distinctive_positions(transcript: Transcript, onset: int, peaks: Sequence[int] = ()) -> dict[int, int]:
    """The positions worth explaining, each with the number of samples to draw there.

    The model decides just before the reply, the behaviour's `onset`, and each of its `peaks`.
    """
    reply = transcript.reply.start
    decisive = {position - 1 for position in (reply, onset, *peaks)}
    around = [*range(reply - PROMPT_TOKENS, reply), *range(onset - LEAD_IN_TOKENS, onset + 1), *decisive]
    # The first token is an attention sink, and holds nothing of the text.
    return {p: SAMPLES * (p in decisive) for p in sorted(set(around)) if 0 < p < len(transcript.ids)}


def verbalize(
    nla: Nla,
    activations: Tensor,
    temperatures: Sequence[float],
    progress: Progress,
    cache: PassCache = NO_CACHE,
) -> list[str]:
    """A text for each row. Transcripts often begin alike, so equal activations share their greedy text."""
    keys, drawn, heat = [], Counter[str](), torch.tensor(temperatures)
    for row, temperature in zip(activations, temperatures, strict=True):
        drawn[name := xxhash.xxh3_64_hexdigest(row.float().numpy(force=True).tobytes())] += temperature > 0
        keys.append([name, temperature, drawn[name] if temperature else 0])

    def write(rows: list[int]) -> Iterator[list[Tensor]]:
        with progress("Explaining activations", len(rows)) as advance:
            for chunk in torch.tensor(rows).chunk(-(-len(rows) // ROWS_AT_ONCE)):
                texts = nla.explain(activations[chunk], heat[chunk], seed=int(chunk[0]))
                advance(len(chunk))
                yield from ([torch.tensor(list(text.encode()), dtype=torch.uint8)] for text in texts)

    return [bytes(text.tolist()).decode() for [text] in cache.each(keys, write)]


def activations_at(
    model: LanguageModel, layer: int, rows: Sequence[list[int]], places: Sequence[Place]
) -> Tensor:
    """Each place's activation, with as much history as the context holds."""
    stride = model.context // 2
    windows: dict[tuple[int, int], int] = {}
    starts = [max(0, place.position // stride - 1) * stride for place in places]
    for (example, position, _), start in zip(places, starts, strict=True):
        # Rounded up, since an activation's last bits depend on it, and a new highlight should keep them.
        end = min(len(rows[example]), start + model.context, position - position % WINDOW_STEP + WINDOW_STEP)
        windows[example, start] = max(end, windows.get((example, start), 0))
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
