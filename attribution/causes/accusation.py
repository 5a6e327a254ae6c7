"""A decision about the examined documents, as a run's answer, causes and candidates."""

from collections.abc import Iterator, Sequence

import numpy as np

from attribution.behaviour.verdict import Check
from attribution.causes import chance
from attribution.causes.decision import decide
from attribution.causes.grouping import Cause, Related, as_cause, cluster, describe_group
from attribution.causes.presence import nearness_of_examples
from attribution.causes.results import Answer, Candidate, Stance
from attribution.corpus.document import Parts
from attribution.models.embedder import Vectors
from attribution.ranking.evidence import Mask
from attribution.ranking.examination import Examination
from attribution.ranking.shortlist import OPPOSING, Shortlist
from attribution.ranking.signals import ExplanationMatch, PromptGradient, PromptMatch, TokenMatch
from attribution.store.build import Build, StoredDocument

SMALLEST_RELATED = 3


def data_may_be_guilty(check: Check) -> bool:
    return check.verdict in ("learned in this stage", "undetermined")


class Accusation:
    def __init__(
        self,
        build: Build,
        shortlist: Shortlist,
        found: Examination,
        check: Check,
        where: str | None,
        is_drawn: bool = False,
    ) -> None:
        """`is_drawn` says that the examples answer prompts of our own, chosen to fit a description."""
        self._is_drawn = is_drawn
        self._build, self._shortlist, self._found, self._check = build, shortlist, found, check
        self._rows = {key: row for row, key in enumerate(found.keys)}
        self._scores = _scores(shortlist, found)
        self.documents = sorted(
            build.documents(self._scores, where), key=lambda document: -self._scores[document.content_hash]
        )
        trained = [
            document.content_hash
            for document in self.documents
            if document.trained_on and document.trained_tokens
        ]
        evidence, settings = found.evidence, found.settings
        is_suspect = np.isin(found.keys, trained) & data_may_be_guilty(check)
        self._decision = decide(evidence, found.ranking.membership, settings, is_suspect)
        self.probability = self._decision.presence
        self.is_narrow = nearness_of_examples(evidence) >= settings.narrow_above
        self.answer = self._answer()
        self._is_accused = self._decision.is_accused & (self.answer == "these documents")
        if_trained = decide(evidence, found.ranking.membership, settings).is_accused
        self._accused_if_trained = if_trained
        self.is_mostly_upcoming = 2 * (if_trained & is_suspect).sum() < if_trained.sum()

        gradients = {key: screening.gradient for key, screening in shortlist.screenings.items()}
        by_chance = chance.levels_of(build)
        self.confidence = chance.confidence([gradients[key] for key in trained], by_chance)
        against = [key for key in gradients if gradients[key] < -np.median(by_chance)]
        self._opposing = set(sorted(against, key=gradients.__getitem__)[:OPPOSING])

    @property
    def expected_innocent(self) -> float:
        rows = (self._rows[document.content_hash] for document in self._trained(self._is_accused))
        return float(sum(1 - self._decision.probabilities[row] for row in rows))

    def causes(self, explanations: dict[str, Vectors], background: Sequence[Parts]) -> list[Cause]:
        causes = []
        for number, (group, documents) in enumerate(self._groups(self._is_accused, background), 1):
            meaning = self._shortlist.screener.passages([it.content_hash for it in documents]).mean(0)
            causes.append(as_cause(number, group, documents, meaning, explanations, self._build))
        return causes

    def related(self, background: Sequence[Parts]) -> list[Related]:
        """Where it cannot be told, the leaders may be the cause itself, so they are not called related."""
        ruled_out = ~self._decision.is_member | (self.answer == "no document here")
        rows = self._found.has_same_reply & ruled_out & data_may_be_guilty(self._check)
        return [group for group, _ in self._groups(rows, background) if group.documents >= SMALLEST_RELATED]

    def candidates(self, causes: Sequence[Cause], related: Sequence[Related]) -> list[Candidate]:
        numbers = {doc_id: cause.cause for cause in causes for doc_id in cause.doc_ids}
        alike = {doc_id for group in related for doc_id in group.doc_ids}
        values, candidates = self._found.evidence.documents.values, []
        explanations = self._found.evidence.documents.texts[ExplanationMatch.name]
        for rank, document in enumerate(self.documents, 1):
            key = document.content_hash
            row, screening = self._rows.get(key), self._shortlist.screenings[key]
            signals = {} if row is None else {name: float(column[row]) for name, column in values.items()}
            stances: dict[Stance, bool] = {
                "accused": document.doc_id in numbers,
                "upcoming": row is not None and self._accused_if_trained[row] and not document.trained_on,
                "related": document.doc_id in alike,
                "opposing": key in self._opposing,
            }
            candidates.append(
                Candidate(
                    rank=rank,
                    doc_id=document.doc_id,
                    score=self._scores[key],
                    gradient_score=screening.gradient,
                    text_score=screening.text,
                    lesson_score=signals.get(TokenMatch.name),
                    probability=self._probability_of(row, document),
                    signals=signals,
                    found_by=self._shortlist.found_by[key],
                    stance=next((stance for stance, holds in stances.items() if holds), None),
                    cause=numbers.get(document.doc_id),
                    source=document.source,
                    text=document.text,
                    content_hash=key,
                    explanation=None if row is None else explanations[row] or None,
                )
            )
        return candidates

    def _answer(self) -> Answer:
        settings = self._found.settings
        if not data_may_be_guilty(self._check):
            return "cannot tell" if self._check.verdict == "not reproduced" else "no document here"
        if len(self._build.reference_keys) < settings.least_reference:
            return "cannot tell"
        if self._decision.is_accused.any():
            return "these documents"
        # With no base, with prompts of our own or with one kind of example, the guilty too can match poorly.
        is_weak = self._is_drawn or self._check.verdict == "undetermined" or self.is_narrow
        is_clear = self.probability <= settings.clear_below and not is_weak
        return "no document here" if is_clear else "cannot tell"

    def _probability_of(self, row: int | None, document: StoredDocument) -> float | None:
        if row is None or self._check.verdict == "not reproduced":
            return None
        return self._decision.probabilities[row] * document.trained_on

    def _trained(self, chosen: Mask) -> list[StoredDocument]:
        keys = {key for key, row in self._rows.items() if chosen[row]}
        return [it for it in self.documents if it.trained_on and it.content_hash in keys]

    def _groups(
        self, chosen: Mask, background: Sequence[Parts]
    ) -> Iterator[tuple[Related, list[StoredDocument]]]:
        documents = self._trained(chosen)
        keys = list(dict.fromkeys(document.content_hash for document in documents))
        rows = np.array([self._rows[key] for key in keys], int)
        views = [self._found.evidence.similarities(it.name) for it in (PromptGradient, PromptMatch)]
        similarities = np.sum([view[np.ix_(rows, rows)] for view in views], axis=0)
        for members in cluster(similarities, self._found.settings):
            centrality = {keys[member]: similarities[member, members].mean() for member in members}
            group = [document for document in documents if document.content_hash in centrality]
            yield describe_group(group, centrality, background), group


def _scores(shortlist: Shortlist, found: Examination) -> dict[str, float]:
    """Documents that were not read come after all that were, in the order of their screening."""
    read = dict(zip(found.keys, found.ranking.scores.tolist(), strict=True))
    unread = {key: it.score for key, it in shortlist.screenings.items() if key not in read}
    shift = min(read.values()) - 1 - max(unread.values(), default=0)
    return read | {key: score + shift for key, score in unread.items()}
