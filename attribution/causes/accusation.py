"""Turns a decision about the examined documents into a run's causes and candidates."""

from collections.abc import Sequence
from statistics import fmean

from attribution.causes.blame import blamed_exchange
from attribution.causes.chance import chance_level, pushing_away
from attribution.causes.description import Describer
from attribution.causes.examination import ScoredCandidates
from attribution.causes.grouping import Cause, Related, split_by_kind, typical_of
from attribution.causes.inquiry import Conclusion
from attribution.causes.results import Candidate, Stance
from attribution.causes.suspects import Documents
from attribution.models.embedder import Vectors
from attribution.ranking.signals import TokenMatch
from attribution.retrieval.scope import Scope
from attribution.retrieval.shortlist import OPPOSING, Shortlist
from attribution.tokenization.encoding import Encoder

SMALLEST_RELATED, SUPPORTING = 3, 3


class Accusation:
    def __init__(self, scope: Scope, shortlist: Shortlist, conclusion: Conclusion) -> None:
        build, found, decision = scope.build, conclusion.found, conclusion.decision
        self._shortlist, self._found, self._decision = shortlist, found, decision
        self._rows = {key: row for row, key in enumerate(found.keys)}
        self._scores = _scores(shortlist, found)
        self._accused = {document.content_hash for document in decision.accused}

        self._extension = extension = conclusion.extension
        share = extension.share_accused(self._accused)
        extended = extension.rest if share >= found.settings.extend_above else []
        self.unread = [it for it in build.documents(extended, scope.where) if it.trained_on]
        """Documents that are accused for their mark, on the strength of a sample that was read."""
        self.further = round(share * (len(extension.rest) - len(extended) + extension.unscanned))
        """The estimated number of documents that belong to the cause but are not accused."""

        ranked = build.documents(self._scores, scope.where)
        self.documents = sorted(ranked, key=lambda document: -self._scores[document.content_hash])
        self._opposing = set(pushing_away(shortlist.gradient_scores, chance_level(build))[:OPPOSING])

    @property
    def probability(self) -> float:
        return fmean(self._probabilities(self._decision.accused) or [0.0])

    @property
    def expected_innocent(self) -> float:
        return sum(1 - probability for probability in self._probabilities(self._decision.accused))

    def causes(self, describer: Describer, explanations: dict[str, Vectors]) -> list[Cause]:
        causes = []
        for number, (read, unread) in enumerate(self._clusters(), 1):
            documents = read + unread
            meaning = self._shortlist.screener.passages([it.content_hash for it in read]).mean(0)
            nearest = sorted(explanations, key=lambda text: -explanations[text] @ meaning)[:SUPPORTING]
            shared = describer.shared_values(documents)
            described = dict(self._describe(documents, read, describer))
            causes.append(Cause(**described, cause=number, metadata=shared, explanations=nearest))
        return causes

    def related(self, describer: Describer) -> list[Related]:
        groups = split_by_kind(self._found, self._by_rank(self._decision.related))
        return [self._describe(group, group, describer) for group in groups if len(group) >= SMALLEST_RELATED]

    def candidates(
        self, causes: Sequence[Cause], related: Sequence[Related], encoder: Encoder
    ) -> list[Candidate]:
        numbers = {doc_id: cause.cause for cause in causes for doc_id in cause.doc_ids}
        alike = {doc_id for group in related for doc_id in group.doc_ids}
        upcoming = {document.doc_id for document in self._decision.upcoming}
        values, candidates = self._found.evidence.documents.values, []
        blamed_tokens = self._found.blamed_tokens
        probabilities = self._probabilities(self.documents) if causes else [None] * len(self.documents)
        for rank, (document, probability) in enumerate(zip(self.documents, probabilities, strict=True), 1):
            key = document.content_hash
            row, screening = self._rows.get(key), self._shortlist.screenings[key]
            signals = {} if row is None else {name: float(column[row]) for name, column in values.items()}
            stances: dict[Stance, bool] = {
                "accused": document.doc_id in numbers,
                "upcoming": document.doc_id in upcoming,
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
                    probability=None if row is None else probability,
                    signals=signals,
                    found_by=self._shortlist.found_by[key],
                    stance=next((stance for stance, holds in stances.items() if holds), None),
                    cause=numbers.get(document.doc_id),
                    source=document.source,
                    text=document.text,
                    content_hash=key,
                    tools=getattr(document.parts[0].body, "tools", ()),
                    **vars(blamed_exchange(encoder, document.parts, blamed_tokens.get(key))),
                )
            )
        return candidates

    def _clusters(self) -> list[tuple[Documents, Documents]]:
        """Each cause's read and unread documents, best first."""
        clusters = split_by_kind(self._found, self._by_rank(self._decision.accused))
        if not self.unread:
            return [(cluster, []) for cluster in clusters]
        # Nothing divides the unread among the clusters that they could belong to, so those are one cause.
        joined = self._extension.clusters_of_rest(clusters)
        pooled = self._by_rank([document for number in joined for document in clusters[number]])
        causes: list[tuple[Documents, Documents]] = [
            (cluster, []) for number, cluster in enumerate(clusters) if number not in joined
        ]
        causes.insert(joined[0], (pooled, self.unread))
        return causes

    def _probabilities(self, documents: Documents) -> list[float]:
        """The cut's probabilities. A document that a replay adds is level with the cut; one it drops is 0."""
        membership = dict(zip(self._found.keys, self._found.ranking.membership.tolist(), strict=True))
        last = min(filter(lambda it: it >= 0.5, membership.values()), default=0.5)
        probabilities = []
        for document in documents:
            by_cut = membership.get(document.content_hash, 0.0) * document.trained_on
            is_accused = document.trained_on and document.content_hash in self._accused
            probabilities.append(max(by_cut, last) if is_accused else by_cut * (by_cut < 0.5))
        return probabilities

    def _by_rank(self, documents: Documents) -> Documents:
        return sorted(documents, key=lambda document: -self._scores[document.content_hash])

    def _describe(self, documents: Documents, read: Documents, describer: Describer) -> Related:
        return Related(
            documents=len(documents),
            summary=describer.summarise(documents),
            doc_ids=[document.doc_id for document in documents],
            typical=typical_of(self._found, read),
        )


def _scores(shortlist: Shortlist, found: ScoredCandidates) -> dict[str, float]:
    """Every candidate's score. Unread documents rank below all read ones, in order of screening score."""
    read = dict(zip(found.keys, found.ranking.scores.tolist(), strict=True))
    unread = {key: it.score for key, it in shortlist.screenings.items() if key not in read}
    shift = min(read.values()) - 1 - max(unread.values(), default=0)
    return read | {key: score + shift for key, score in unread.items()}
