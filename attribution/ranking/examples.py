"""Reads the report's examples, with the loss on the behaviour alone."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from attribution.behaviour.tokens import Behaviour
from attribution.models.embedder import Vectors
from attribution.ranking.readings import Reader, Reading


def read_examples(reader: Reader, behaviours: Sequence[Behaviour], passages: Vectors) -> list[Reading]:
    readings = reader.read([[behaviour.transcript.loss_on(behaviour.weights)] for behaviour in behaviours])
    return [
        replace(_before_reply(reading, behaviour), passage=torch.from_numpy(passage))
        for reading, behaviour, passage in zip(readings, behaviours, passages, strict=True)
    ]


def _before_reply(example: Reading, behaviour: Behaviour) -> Reading:
    """The reply's tokens outside the behaviour carry no loss either, but they are not the prompt."""
    return example.with_prompt_rows(example.prompt_positions < behaviour.transcript.reply.start - 1)
