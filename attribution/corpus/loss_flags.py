"""What a turn and its parts say about their share of the loss, and which of that each trainer obeys."""

import math
from contextlib import suppress
from typing import Any

from attribution.core.errors import BadRecord, describe
from attribution.core.settings import Trainer
from attribution.corpus.document import Role
from attribution.corpus.fields import Fields, as_flag, fold

Span = tuple[int, int]

_WEIGHTS = ("weight", "lossweight", "lossscale")
_FLAGS = (*_WEIGHTS, "train", "training", "trainturn", "trainable", "trained", "loss", "masked")
_ON_TURNS = {None: _FLAGS, "axolotl": _FLAGS, "llama-factory": ("lossweight",), "trl": ()}
_ON_PARTS = {None: _FLAGS, "axolotl": ("train", "weight"), "llama-factory": (), "trl": ()}
_OF_REPLIES = ("weight", "trained", "masked")
"""OpenAI's format and our own mean nothing by these on other turns, though many files set them there."""


def take_weight(fields: Fields, trainer: Trainer | None, role: Role, is_part: bool = False) -> float | None:
    """The product of the flags on a turn or a part. One that is not obeyed is left, to be noticed."""
    factors = []
    for name in map(fold, fields.present(*(_ON_PARTS if is_part else _ON_TURNS)[trainer])):
        with suppress(BadRecord):
            factor = _factor(name, fields.peek(name))
            is_doubtful = (role != "assistant" and name in _OF_REPLIES) or (is_part and factor != 1)
            if trainer or not factor or not is_doubtful:
                factors.append(float(factor > 0) if trainer == "axolotl" else factor)
                fields.take(name)
    return math.prod(factors) if factors else None


def _factor(name: str, value: Any) -> float:
    with suppress(ValueError):
        if name in _WEIGHTS and 0 <= float(str(value)) < math.inf:
            return float(str(value))
    return float(as_flag(value, name) != (name == "masked"))


def take_trained_spans(turn: Fields, trainer: Trainer | None) -> list[Span] | None:
    """From axolotl's `train_detail`, whose offsets include their end."""
    if trainer not in (None, "axolotl") or not (details := turn.take("train_detail", "training_detail")):
        return None
    try:
        kept = [it for it in details if as_flag(it["train"], "train")]
        return [(int(it["begin_offset"]), int(it["end_offset"]) + 1) for it in kept]
    except (KeyError, TypeError, ValueError, OverflowError):
        wanted = "objects with begin_offset, end_offset and train"
        raise BadRecord(f"train_detail should list {wanted}, and is {describe(details)}") from None


def doubts(trainer: Trainer | None, role: Role, weight: float | None, detail: list[Span] | None) -> list[str]:
    is_unusual = weight not in (None, role == "assistant") or detail is not None
    if is_unusual and (trainer == "axolotl" or (not trainer and role != "assistant")):
        return ["the turns' own loss flags are obeyed. If training was not told to obey them, remove them"]
    return []


def loss_fields(role: Role, weight: float | None, trained: list[Span] | None, length: int) -> dict[str, Any]:
    """A `Message`'s fields for a turn with this weight, of whose characters only `trained` count."""
    usual = float(role == "assistant")
    if weight is None:
        weight = 1.0 if trained else usual
    masked, reached = [], 0
    for start, end in [] if trained is None or not weight else [*sorted(trained), (length, length)]:
        if reached < min(start, length):
            masked.append((reached, min(start, length)))
        reached = max(reached, end)
    own = None if weight in (0, usual) else weight
    return {"trained": bool(weight or not usual), "weight": own, "masked_spans": masked}
