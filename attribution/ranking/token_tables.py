"""The rows that show a run token by token."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from attribution.behaviour.tokens import Behaviour
from attribution.gradients.projection import Projector
from attribution.gradients.token_scores import score_tokens
from attribution.gradients.whitening import Whitening
from attribution.models.encoding import Encoder
from attribution.store.build import StoredDocument

TOKEN_BUDGET = 4000
"""Once this many tokens are scored, no further document is begun."""


def transcript_tokens(encoder: Encoder, behaviours: Sequence[Behaviour]) -> list[dict[str, Any]]:
    rows = []
    for example, behaviour in enumerate(behaviours):
        weights, reply, onset = behaviour.weights, behaviour.transcript.reply, behaviour.onset
        rows += [
            {
                "example": example,
                "position": p,
                "token": token,
                "in_reply": p in reply,
                "weight": weights.get(p, 0.0),
                "is_onset": p == onset,
            }
            for p, token in enumerate(encoder.tokens(behaviour.transcript.ids))
        ]
    return rows


def token_scores(
    projector: Projector,
    whitening: Whitening,
    query: Tensor,
    documents: Sequence[tuple[StoredDocument, float]],
) -> list[dict[str, Any]]:
    """A document's tokens add up to the gradient score that it is given with."""
    encoder = projector.model.encoder
    chosen, tokens = [], 0
    for document, total in documents:
        if tokens < TOKEN_BUDGET:
            chosen.append((document, total, sequences := encoder.encode(document.parts)))
            tokens += sum(map(len, sequences))
    terms = iter(
        score_tokens(projector, whitening, query, [s for *_, sequences in chosen for s in sequences])
    )
    rows = []
    for document, total, sequences in chosen:
        parts = [next(terms) for _ in sequences]
        scale = abs(total / (float(sum(part.sum() for part in parts)) or 1))
        for part, (sequence, scores) in enumerate(zip(sequences, parts, strict=True)):
            columns = zip(
                encoder.tokens(sequence.ids), sequence.weights, (scores * scale).tolist(), strict=True
            )
            rows += [
                {
                    "doc_id": document.doc_id,
                    "part": part,
                    "position": p,
                    "token": token,
                    "trained": weight != 0,
                    "score": score,
                }
                for p, (token, weight, score) in enumerate(columns)
            ]
    return rows
