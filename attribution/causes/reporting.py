"""Turns a concluded inquiry into a run: its causes, its candidates, its finding in words, and its tables."""

from collections.abc import Callable
from typing import TypeVar

from attribution.causes import token_tables
from attribution.causes.accusation import Accusation
from attribution.causes.description import Describer
from attribution.causes.finding import state_finding
from attribution.causes.influences import Influence, measure_influences
from attribution.causes.inquiry import Conclusion, Inquiry
from attribution.causes.notices import coverage_notices
from attribution.causes.recording import Rows, record_run
from attribution.causes.results import Run
from attribution.causes.spread import describe_spread
from attribution.causes.stages import StageCheck, name_stage, stage_to_blame
from attribution.causes.word_search import compare_with_search
from attribution.core.errors import InputError
from attribution.explanations.account import Account
from attribution.models.halving import out_of_memory
from attribution.retrieval.shortlist import Shortlist
from attribution.retrieval.text_queries import Meanings
from attribution.store.stored_run import StoredRun
from attribution.store.tables import Table, of_runs

Row = TypeVar("Row")


class Reporter:
    def __init__(
        self, inquiry: Inquiry, shortlist: Shortlist, conclusion: Conclusion, account: Account
    ) -> None:
        self._inquiry, self._conclusion, self._account = inquiry, conclusion, account
        self._screener, self._accusation = (
            shortlist.screener,
            Accusation(inquiry.scope, shortlist, conclusion),
        )

    def describe(
        self,
        place: StoredRun,
        stages: list[StageCheck],
        meanings: Meanings,
        notices: list[str],
        is_drawn: bool,
    ) -> tuple[Run, Rows]:
        """The run, and its leading documents' token scores.

        Args:
            notices: Notices about the corpus and the report, which are listed first.
            is_drawn: Whether the report's examples are the model's replies, drawn by the trace.
        """
        inquiry, conclusion, accusation = self._inquiry, self._conclusion, self._accusation
        scope, report, check = inquiry.scope, inquiry.profile.report, stage_to_blame(stages).check
        influences, no_influences = self._if_possible(
            "influences", measure_influences, scope.build, self._screener
        )
        inquiry.models.model.free_int8()
        describer = Describer(scope.build, report.examples, scope.reference)
        causes = inquiry.runner.step(accusation.causes, describer, meanings.by_text)
        related = accusation.related(describer)
        candidates = accusation.candidates(causes, related, inquiry.models.encoder)
        finding = state_finding(check, conclusion, causes, related, scope, report, self._detail(influences))
        shaded = token_tables.to_shade(accusation.documents, candidates, causes)
        token_scores, no_scores = self._if_possible(
            "token scores", token_tables.token_scores, self._screener.sketches, self._screener.query, shaded
        )
        notices = notices + coverage_notices(conclusion, accusation, scope.build) + self._account.notices
        run = Run(
            run_id=place.run_id,
            title=report.title,
            build_id=scope.build.manifest.build_id,
            page=str(place.page),
            finding=name_stage(stages) + finding,
            answer=conclusion.decision.answer,
            replay=conclusion.trial.replay,
            probability=accusation.probability,
            expected_innocent=accusation.expected_innocent,
            trigger=inquiry.profile.trigger,
            drawn_examples=list(report.examples) if is_drawn else [],
            notices=notices + no_influences + no_scores,
            check=check,
            stages=[stage.summary for stage in stages],
            explanations=self._account.representation.explanations,
            themes=self._account.themes,
            candidates=candidates,
            causes=causes,
            related=related,
            opposing=sorted(
                (c for c in candidates if c.stance == "opposing"), key=lambda c: c.gradient_score
            ),
            upcoming=[candidate for candidate in candidates if candidate.stance == "upcoming"],
            influences=influences,
        )
        return run, token_scores

    def record(self, place: StoredRun, run: Run, token_scores: Rows, shortlist: int) -> None:
        """Writes the run's tables, with the settings that reproduce it."""
        inquiry, nla = self._inquiry, self._account.nla
        models, profile = inquiry.models, inquiry.profile
        numbers = {doc_id: cause.cause for cause in run.causes for doc_id in cause.doc_ids}
        tables: dict[Table, Rows] = {
            of_runs.TRANSCRIPT_TOKENS: token_tables.transcript_tokens(models.encoder, profile.behaviours),
            of_runs.TOKEN_SCORES: token_scores,
            of_runs.EXTENSIONS: [
                {"cause": numbers[it.doc_id], "doc_id": it.doc_id, "content_hash": it.content_hash}
                for it in self._accusation.unread
            ],
        }
        origin = {
            "model": models.stage.tuned.name,
            "base": models.stage.base and models.stage.base.name,
            "nla": nla and nla.name,
            "settings": inquiry.scope.build.settings.model_dump_json(),
            "ranking_settings": inquiry.settings.model_dump_json(),
            "shortlist": shortlist,
            "condition": inquiry.scope.where,
            "replay_tokens_needed": self._conclusion.trial.tokens_needed,
        }
        record_run(place, run, profile.report, origin, tables)

    def _detail(self, influences: list[Influence]) -> str:
        """The finding's detail: how the behaviour is spread, or how a word search compares."""
        scope, profile, decision = self._inquiry.scope, self._inquiry.profile, self._conclusion.decision
        examples = profile.report.examples
        if decision.answer == "spread":
            ordinary, documents = list(scope.reference.values()), scope.build.manifest.counts.documents
            return describe_spread(examples, profile.behaviours, ordinary, influences, documents)
        if not (accused := {it.content_hash for it in decision.accused + self._accusation.unread}):
            return ""
        mark = self._conclusion.mark
        return compare_with_search(
            scope.build, scope.eligible, accused, examples, mark, scope.reference_texts
        )

    def _if_possible(
        self, name: str, work: Callable[..., list[Row]], *arguments: object
    ) -> tuple[list[Row], list[str]]:
        """Runs an optional step. Returns its rows, or no rows and a notice if it ran out of memory."""
        try:
            with out_of_memory("The GPU ran out of memory."):
                return self._inquiry.runner.step(work, *arguments), []
        except InputError as error:
            return [], [f"This run has no {name}. {error}"]
