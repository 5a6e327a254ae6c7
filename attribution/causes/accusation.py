"""From a scored shortlist to candidates and causes. A false accusation is the worst result of all."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from attribution.behaviour.verdict import Check
from attribution.causes import cutoff
from attribution.causes.grouping import Cause, group_causes
from attribution.causes.results import Candidate, Stance
from attribution.corpus.document import Parts
from attribution.models.embedder import Vectors
from attribution.ranking.shortlist import OPPOSING, Shortlist
from attribution.store.build import Build

LEAST_MATCH = 0.3
DECISIVE_MATCH = 0.72
"""Enough alone: in a long document, a guilty token barely moves the gradient score."""
NOTHING_STANDS_OUT = "No document stands out, so none is accused: what taught it may not be in this corpus."
MATCHES_ALONE = (
    "Gradient scores are weak here, as in long documents, so the accusation rests on token matching."
)
ALL_UPCOMING = "The documents that stand out arrived after training, so none is accused."


def data_may_be_guilty(check: Check) -> bool:
    return check.verdict in ("learned in this stage", "undetermined")


class Accusation:
    def __init__(self, build: Build, shortlist: Shortlist, check: Check, where: str | None) -> None:
        self._build, self._shortlist, self._check = build, shortlist, check
        evidence = shortlist.evidence
        self.documents = sorted(
            build.documents(evidence, where), key=lambda d: -evidence[d.content_hash].score
        )
        self._chance = _chance_levels(build)
        trained = {document.content_hash for document in self.documents if document.trained_on}
        self.confidence = self._confidence(trained)
        leading = set(shortlist.leading)
        self._accused = leading & trained if data_may_be_guilty(check) and self._stand_out(trained) else set()
        self._upcoming = leading if self._stand_out(set(evidence)) else set()
        by_chance = np.median(self._chance)
        against = [key for key in evidence if evidence[key].gradient < -by_chance]
        self._opposing = set(sorted(against, key=lambda key: evidence[key].gradient)[:OPPOSING])

    def causes(self, explanations: dict[str, Vectors], background: Sequence[Parts]) -> list[Cause]:
        accused = [d for d in self.documents if d.trained_on and d.content_hash in self._accused]
        if not accused:
            return []
        keys = [document.content_hash for document in accused]
        token_matches = [self._shortlist.evidence[key].token_match for key in keys]
        situations = np.stack([token_match.situation.numpy() for token_match in token_matches if token_match])
        passages = self._shortlist.scorer.passages(keys)
        return group_causes(accused, passages, situations, explanations, self._build, background)

    def candidates(self, causes: Sequence[Cause]) -> list[Candidate]:
        numbers = {doc_id: cause.cause for cause in causes for doc_id in cause.doc_ids}
        candidates = []
        for rank, document in enumerate(self.documents, 1):
            key, evidence = document.content_hash, self._shortlist.evidence[document.content_hash]
            stances: dict[Stance, bool] = {
                "accused": document.doc_id in numbers,
                "upcoming": key in self._upcoming and not document.trained_on,
                "opposing": key in self._opposing,
            }
            candidates.append(
                Candidate(
                    rank=rank,
                    doc_id=document.doc_id,
                    score=evidence.score,
                    gradient_score=evidence.gradient,
                    text_score=evidence.text,
                    lesson_score=evidence.token_match.score if evidence.token_match else None,
                    found_by=self._shortlist.found_by[key],
                    stance=next((stance for stance, holds in stances.items() if holds), None),
                    cause=numbers.get(document.doc_id),
                    source=document.source,
                    text=document.text,
                    content_hash=key,
                )
            )
        return candidates

    def finding(self, causes: Sequence[Cause]) -> str:
        if not data_may_be_guilty(self._check):
            conclusion = "No document is accused."
        elif not causes:
            conclusion = ALL_UPCOMING if self._upcoming else NOTHING_STANDS_OUT
        elif len(causes) == 1:
            conclusion = f"The likely cause is {causes[0].summary}"
        else:
            conclusion = f"There are {len(causes)} likely causes, the first being {causes[0].summary}"
        return f"{self._check.summary} {conclusion}"

    def notices(self) -> list[str]:
        return [MATCHES_ALONE] if self._accused and self.confidence < cutoff.CONFIDENT else []

    def _confidence(self, keys: set[str]) -> float:
        """Each copy of a document counts, since repetition is often the cause."""
        evidence = self._shortlist.evidence
        scores = [evidence[d.content_hash].gradient for d in self.documents if d.content_hash in keys]
        return cutoff.confidence(scores, self._chance)

    def _stand_out(self, keys: set[str]) -> bool:
        token_matches = [
            self._shortlist.evidence[key].token_match for key in self._shortlist.leading if key in keys
        ]
        best = float(
            np.mean(
                sorted(token_match.score for token_match in token_matches if token_match)[-cutoff.LEADERS :]
                or [0]
            )
        )
        return best >= (LEAST_MATCH if self._confidence(keys) >= cutoff.CONFIDENT else DECISIVE_MATCH)


def _chance_levels(build: Build) -> cutoff.Levels:
    stored = build.sketches
    codes, scales = stored.take(np.flatnonzero(stored.first_containing(pa.array(build.reference_keys))))
    return cutoff.chance_levels(codes * scales[:, None], build.manifest.counts.documents)
