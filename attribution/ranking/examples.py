"""Reads the report's examples, with the loss on the behaviour alone."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from attribution.behaviour.tokens import Behaviour
from attribution.models.embedder import Vectors
from attribution.ranking.features import DocumentFeatures, FeatureReader


def read_examples(
    reader: FeatureReader, behaviours: Sequence[Behaviour], passages: Vectors
) -> list[DocumentFeatures]:
    documents = reader.read([[behaviour.transcript.loss_on(behaviour.weights)] for behaviour in behaviours])
    return [
        replace(_before_reply(document, behaviour), passage=torch.from_numpy(passage))
        for document, behaviour, passage in zip(documents, behaviours, passages, strict=True)
    ]


def _before_reply(example: DocumentFeatures, behaviour: Behaviour) -> DocumentFeatures:
    """Keeps only the prompt rows before the reply. Its unweighted tokens would otherwise count as prompt."""
    return example.with_prompt_rows(example.prompt_positions < behaviour.transcript.reply.start - 1)
