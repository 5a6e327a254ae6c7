"""What an NLA is trained on: activations with their descriptions, in chunks that each come from one model."""

import random
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from pydantic import TypeAdapter
from safetensors.torch import load_file, save_file
from torch import Tensor

from attribution.models.language_model import LanguageModel
from attribution.nla.own.soft_tokens import Cues
from attribution.nla.training.continuations import Continuation, continue_samples
from attribution.nla.training.descriptions import NEXT_TOKENS, Description, cues_at, describe
from attribution.nla.training.fine_tunes import fine_tune
from attribution.nla.training.samples import Sample

ROWS = TypeAdapter(tuple[list[Description], list[Cues]])
FINE_TUNE = "fine_tune."
HEADER_SHARE, EARLIER_SHARE = 0.5, 0.3
"""Of continuations, those that also give one of the template's tokens before the reply, or an earlier one."""
OTHER_TOKENS = 12
"""Of each continuation, for the lenses alone. They can learn from more than the verbalizer has time for."""


@dataclass(frozen=True)
class Chunk:
    descriptions: list[Description]
    activations: Tensor
    """[descriptions, width], of unit length."""
    other_cues: list[Cues]
    other_activations: Tensor
    fine_tune: dict[str, Tensor]
    """The weights of the LoRA that the target had on, if any."""

    @classmethod
    def read(
        cls, model: LanguageModel, samples: Sequence[Sample], layer: int, is_tuned: bool, draw: random.Random
    ) -> "Chunk":
        lora = fine_tune(model, samples, draw) if is_tuned else None
        with lora.applied() if lora else nullcontext():
            continuations = continue_samples(model, samples, layer, draw)
        places = [(it, position) for it in continuations for position in _choose_positions(it, draw)]
        others = [(it, position) for it in continuations for position in _other_positions(it, draw)]
        return cls(
            [describe(it.sample, position, model.encoder, it.has_ended) for it, position in places],
            _activations(places, model.config.hidden_size),
            [cues_at(it.sample, position, model.encoder) for it, position in others],
            _activations(others, model.config.hidden_size),
            {name: it.half().cpu() for name, it in lora.state_dict().items()} if lora else {},
        )

    def with_texts(self, texts: Sequence[str]) -> "Chunk":
        """Those whose new text is empty are left out."""
        rows = [row for row, text in enumerate(texts) if text]
        descriptions = [self.descriptions[row]._replace(text=texts[row]) for row in rows]
        return replace(self, descriptions=descriptions, activations=self.activations[rows])

    def save(self, path: Path) -> None:
        rows = bytearray(ROWS.dump_json((self.descriptions, self.other_cues)))
        own = {
            "rows": torch.frombuffer(rows, dtype=torch.uint8),
            "described": self.activations,
            "others": self.other_activations,
        }
        save_file(own | {FINE_TUNE + name: it for name, it in self.fine_tune.items()}, path)

    @classmethod
    def load(cls, path: Path) -> "Chunk":
        saved = load_file(path)
        descriptions, other_cues = ROWS.validate_json(saved.pop("rows").numpy().tobytes())
        described, others = saved.pop("described"), saved.pop("others")
        weights = {name.removeprefix(FINE_TUNE): it for name, it in saved.items()}
        return cls(descriptions, described, other_cues, others, weights)


def _activations(places: Sequence[tuple[Continuation, int]], width: int) -> Tensor:
    rows = [it.activations[position] for it, position in places]
    return torch.stack(rows) if rows else torch.zeros(0, width, dtype=torch.half)


def _other_positions(continuation: Continuation, draw: random.Random) -> list[int]:
    positions = range(1, len(continuation.activations))
    return draw.sample(positions, min(len(positions), OTHER_TOKENS))


def _choose_positions(continuation: Continuation, draw: random.Random) -> list[int]:
    """The last before a reply is always one, since a trace relies on it most."""
    sample, cut = continuation.sample, continuation.cut
    reply, asked = sample.turns[-1][1], sample.asked
    last = len(sample.ids) - 1 - (0 if continuation.has_ended else NEXT_TOKENS)
    # The first token is an attention sink, and holds nothing of the text.
    within = range(max(1, reply.start, cut - 1), last + 1)
    header, earlier = range(asked.stop, cut - 1), range(1, asked.stop)
    chosen = draw.sample(within, min(len(within), 2 if cut > reply.start else draw.randint(0, 1)))
    if cut == reply.start:
        chosen += [cut - 1, *([draw.choice(header)] if header and draw.random() < HEADER_SHARE else [])]
    return chosen + ([draw.choice(earlier)] if earlier and draw.random() < EARLIER_SHARE else [])
