"""Builds the per-token tables: the examples' token weights and the leading documents' token scores."""

from collections.abc import Sequence

from torch import Tensor

from attribution.behaviour.tokens import Behaviour
from attribution.causes.recording import Rows
from attribution.causes.results import Candidate, Cause
from attribution.gradients.token_scores import score_tokens
from attribution.sketches.cache import SketchCache
from attribution.store.build import StoredDocument
from attribution.tokenization.encoding import Encoder

SHADED_CANDIDATES = 12
TOKEN_BUDGET = 4000
"""Once this many tokens are scored, no further document is begun."""


def transcript_tokens(encoder: Encoder, behaviours: Sequence[Behaviour]) -> Rows:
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


def to_shade(
    documents: Sequence[StoredDocument], candidates: Sequence[Candidate], causes: Sequence[Cause]
) -> list[tuple[StoredDocument, float]]:
    """The best candidates and the accused, with their gradient scores. A cause's typical ones come first."""
    typical = {doc_id for cause in causes for doc_id in cause.typical}
    pairs = zip(documents, candidates, strict=True)
    return [
        (document, candidate.gradient_score)
        for document, candidate in sorted(pairs, key=lambda pair: pair[1].doc_id not in typical)
        if candidate.rank <= SHADED_CANDIDATES or candidate.cause
    ]


def token_scores(
    sketches: SketchCache, query: Tensor, documents: Sequence[tuple[StoredDocument, float]]
) -> Rows:
    """Per-token score rows, scaled so that each document's sum to the gradient score paired with it."""
    projector, whitening = sketches.projector(), sketches.whitening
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
