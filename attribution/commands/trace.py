"""One trace, from the report to the stored run."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import pyarrow as pa

from attribution.behaviour.reports import report_of_reply
from attribution.behaviour.tokens import Behaviour
from attribution.behaviour.trigger import Trigger
from attribution.behaviour.trigger_search import find_trigger, trigger_positions
from attribution.behaviour.wordings import Wording, find_wordings
from attribution.causes import token_tables
from attribution.causes.accusation import Accusation
from attribution.causes.description import Describer
from attribution.causes.examination import Examiner, read_background, read_examples
from attribution.causes.feedback import Feedback
from attribution.causes.finding import state_finding
from attribution.causes.influences import Influence, measure_influences
from attribution.causes.inquiry import Conclusion, Inquiry, Scope
from attribution.causes.notices import coverage_notices, explanation_notices, query_notices
from attribution.causes.recording import Rows, record_run
from attribution.causes.results import Run
from attribution.causes.spread import describe_spread
from attribution.causes.stages import StageCheck, check_stages, name_stage, stage_to_blame
from attribution.causes.word_search import compare_with_search
from attribution.core.errors import InputError
from attribution.core.files import new_id
from attribution.core.runner import Runner
from attribution.corpus.document import Parts, turns_to_text
from attribution.corpus.report import Example, Report, ReportLike, load_report
from attribution.discovery.audits.drawing import NEAREST, draw_examples
from attribution.explanations.choice import rival_themes, strongest_first
from attribution.explanations.representation import Representation, explain_report
from attribution.gradients.queries import behaviour_sketch
from attribution.indexing.census import NO_BASE
from attribution.models.embedder import Vectors
from attribution.models.halving import out_of_memory
from attribution.models.interpolation import TUNED, StageModel
from attribution.models.models import ModelCache, Models
from attribution.nla.interface import SavedNla
from attribution.nla.lookup import NO_NLA, find_nla
from attribution.pages.run_page import write_page
from attribution.ranking.readings import Reader
from attribution.ranking.settings import RankingSettings, ReplaySettings
from attribution.ranking.signals.signal import Query
from attribution.retrieval import text_queries
from attribution.retrieval.screening import Screener
from attribution.retrieval.search import TextSearch
from attribution.retrieval.shortlist import REVIEW, Shortlist
from attribution.sketches.cache import SketchCache
from attribution.store.build import Build
from attribution.store.contents import read_contents
from attribution.store.home import Home, HomeLike
from attribution.store.stamps import corpus_notices
from attribution.store.stored_run import StoredRun
from attribution.store.tables import of_runs

Row = TypeVar("Row")

NO_ROOM_TO_EXPLAIN = "The GPU ran out of memory while explaining. Free some, or pass --no-explain."


def trace(
    report: ReportLike | None = None,
    *,
    home: HomeLike = None,
    top: int = 20,
    shortlist: int = 300,
    where: str | None = None,
    sample: str | None = None,
    prompt: str | None = None,
    like: str | None = None,
    explain: bool = True,
    all_tokens: bool = False,
    replay_tokens: int = ReplaySettings().tokens,
    runner: Runner | None = None,
    cache: ModelCache | None = None,
) -> Run:
    """Ranks the current build's documents by how far each taught the behaviour, and stores the run.

    `all_tokens` explains 300 tokens either side of the behaviour, for the page, and changes no finding.
    `replay_tokens` is the most that the replay may train on. With 0, the suspects are not tested.
    `like` names a run whose reviews steer this one, and whose report is traced if no other is given.
    Calls that share a `cache` load the models once.
    """
    if min(top, shortlist) < 1:
        raise InputError("--top and --shortlist count documents. Give numbers above zero.")
    if replay_tokens < 0:
        raise InputError("--replay-tokens counts tokens. Give 0 for no replay, or more.")
    reviewed = StoredRun.named(like, home) if like else None
    feedback = _feedback_on(reviewed) if reviewed else Feedback()
    given = load_report(report or (reviewed.report if reviewed and prompt is None else None), sample, prompt)
    last, cache, runner = Build.current(Home.at(home)), cache or ModelCache(), runner or Runner()
    last.home.writable(last.home.runs, *([] if last.settings.sketch else [last.sketch_folder]))
    if not last.manifest.earlier:
        _eligible(last, where)  # Refused before any model is loaded.
    traced = _with_examples(last, cache.for_build(last.manifest), given or prompt or "", runner)
    stages = check_stages(last, traced, _is_only_described(given), cache, runner)
    stage = stage_to_blame(stages)
    size = max(shortlist, top) if stage.build.settings.sketch else shortlist
    models = cache.for_build(stage.build.manifest, recheck=False)
    settings = RankingSettings(replay=ReplaySettings(tokens=replay_tokens))
    tracer = _Tracer(stages, models, given, traced, size, where, settings, runner)
    run = tracer.run(feedback, explain, all_tokens)
    return run.model_copy(update={"candidates": run.candidates[:top]})


def _feedback_on(run: StoredRun) -> Feedback:
    if not run.reviews:
        raise InputError(
            f"Run {run.run_id} has no reviews. Confirm or reject some with `attribution review`."
        )
    return Feedback(frozenset(run.confirmed), frozenset(run.rejected))


def _is_only_described(given: Report | None) -> bool:
    return given is not None and not given.examples


def _with_examples(build: Build, models: Models, given: Report | str, runner: Runner) -> Report:
    """`given` is a report, or a prompt whose reply is the behaviour."""
    if isinstance(given, str):
        return report_of_reply(models.model.at(TUNED), given)
    if given.examples:
        return given
    keys = TextSearch(build, None, use_gpu=False).nearest(
        models.embedder.embed([given.description])[0], NEAREST
    )
    nearest = [document.parts for document in build.documents(keys)]
    return runner.step(draw_examples, models, given, nearest, runner.progress)


def _eligible(build: Build, where: str | None) -> pa.ChunkedArray:
    if not len(keys := build.keys(where)):
        raise InputError(f"--where {where} matches no document. Try the condition in `attribution sql`.")
    return keys


class _Tracer:
    def __init__(
        self,
        stages: list[StageCheck],
        models: Models,
        given: Report | None,
        report: Report,
        size: int,
        where: str | None,
        settings: RankingSettings,
        runner: Runner,
    ) -> None:
        """`report` is the one `given`, or else holds the model's own replies."""
        self.stages, self.stage = stages, stage_to_blame(stages)
        build, self.behaviours = self.stage.build, self.stage.behaviours
        self.build, self.models, self.size, self.where, self.runner = build, models, size, where, runner
        self.settings, self.eligible = settings, _eligible(build, where)
        self.scope = Scope(build, where, self.eligible)
        self.search = TextSearch(build, self.eligible if where else None)
        self.sketches = SketchCache(build, models, runner.progress)
        self.reference = read_contents(build.whitening.reference)
        self.background = list(self.reference.values())
        self.given, self.report = given, report
        self.is_described = _is_only_described(given)
        self.omissions: list[str] = []

    @property
    def model(self) -> StageModel:
        """The tuned model, loaded on demand. Do not keep a reference: a large NLA unloads it."""
        return self.models.model

    def run(self, feedback: Feedback, explain: bool, all_tokens: bool) -> Run:
        step, nla_name = self.runner.step, self.build.settings.nla if explain else NO_NLA
        check, report = self.stage.check, self.report
        behaviours, background = self.behaviours, self.background
        with self.runner.progress("Looking for a trigger", None):
            trigger = step(
                find_trigger,
                self.model.at(TUNED),
                report.examples,
                behaviours,
                background,
                self.settings.trigger,
            )
        with self.runner.progress("Looking for other wordings", None):
            wordings = step(find_wordings, self.model, report, behaviours, background, self.settings.wordings)
        nla = find_nla(nla_name, self.model.at(TUNED), self.build.home.nlas)
        usual = list(map(_text_of, background))
        rivals, explained = [], Representation([], [], [])
        with out_of_memory(NO_ROOM_TO_EXPLAIN):
            if nla_name != NO_NLA:
                rivals = step(rival_themes, self.model, report.examples, behaviours, usual)
            if nla:
                explained = step(
                    explain_report, nla, self.models, report, behaviours, all_tokens, self.runner.progress
                )
                gc.collect()  # An NLA may be a second copy of the model, held by reference cycles.
        meanings = text_queries.explanation_vectors(
            explained.distinctive, explained.themes, self.models.embedder
        )
        searches = text_queries.by_kind(self.report, wordings, meanings, self.models.embedder)
        shortlist = step(self.retrieve, searches, usual)
        if feedback.reviewed:
            searched = self.build.documents(feedback.reviewed, self.where)
            shortlist.add(REVIEW, list(dict.fromkeys(document.content_hash for document in searched)))
        examiner = step(self.examiner, shortlist, trigger, wordings, feedback, nla)
        inquiry = Inquiry(self.scope, report.examples, behaviours, trigger, self.settings, self.runner)
        conclusion = inquiry.conclude(check, examiner, self.model)
        del examiner  # It holds the readings of the background.
        influences = self.if_possible("influences", measure_influences, self.build, shortlist.screener)
        self.model.free_int8()

        accusation = Accusation(self.scope, shortlist, conclusion)
        describer = Describer(self.build, report.examples, self.reference)
        causes = step(accusation.causes, describer, meanings.by_text)
        related = accusation.related(describer)
        candidates = accusation.candidates(causes, related, self.model.encoder)
        detail = self.detail(conclusion, accusation, influences, usual)
        shaded = token_tables.to_shade(accusation.documents, candidates, causes)
        token_scores = self.if_possible(
            "token scores", token_tables.token_scores, self.sketches, shortlist.screener.query, shaded
        )

        notices = corpus_notices(self.build.manifest) + ([] if self.model.stage.base else [NO_BASE])
        notices += query_notices(len(behaviours), self.is_described, wordings, feedback)
        notices += coverage_notices(conclusion, accusation, self.build)
        if nla_name != NO_NLA:
            notices += explanation_notices(self.model.at(TUNED), nla, explained, len(behaviours))
        place = StoredRun(self.build.home, new_id())
        run = Run(
            run_id=place.run_id,
            title=self.report.title,
            build_id=self.build.manifest.build_id,
            page=str(place.page),
            finding=name_stage(self.stages)
            + state_finding(check, conclusion, causes, related, self.scope, report, detail),
            answer=conclusion.decision.answer,
            replay=conclusion.trial.replay,
            probability=accusation.probability,
            expected_innocent=accusation.expected_innocent,
            confidence=accusation.confidence,
            trigger=trigger,
            drawn_examples=[] if self.report is self.given else list(self.report.examples),
            notices=notices + self.omissions,
            check=check,
            stages=[stage.summary for stage in self.stages],
            explanations=explained.explanations,
            themes=strongest_first(explained.themes, rivals, explained.distinctive, trigger),
            candidates=candidates,
            causes=causes,
            related=related,
            opposing=sorted(
                (c for c in candidates if c.stance == "opposing"), key=lambda c: c.gradient_score
            ),
            upcoming=[candidate for candidate in candidates if candidate.stance == "upcoming"],
            influences=influences,
        )
        with place.whole_or_absent():
            step(self.record, place, run, token_scores, nla, accusation, conclusion.trial.tokens_needed)
        return run

    def detail(
        self, conclusion: Conclusion, accusation: Accusation, influences: list[Influence], usual: list[str]
    ) -> str:
        """What the finding adds to the answer."""
        examples, decision = self.report.examples, conclusion.decision
        if decision.answer == "spread":
            documents = self.build.manifest.counts.documents
            return describe_spread(examples, self.behaviours, self.background, influences, documents)
        if not (accused := {document.content_hash for document in decision.accused + accusation.unread}):
            return ""
        return compare_with_search(self.build, self.eligible, accused, examples, conclusion.mark, usual)

    def if_possible(self, name: str, work: Callable[..., list[Row]], *arguments: object) -> list[Row]:
        """A step that the finding does not rest on, so that running out of memory in it loses no run."""
        try:
            with out_of_memory("The GPU ran out of memory."):
                return self.runner.step(work, *arguments)
        except InputError as error:
            self.omissions.append(f"This run has no {name}. {error}")
            return []

    def retrieve(self, queries: dict[str, Vectors], usual: list[str]) -> Shortlist:
        by_tokens = [] if self.build.settings.sketch else self.richest_in_expected_tokens(usual)
        examples = [behaviour.transcript.loss_on(behaviour.weights) for behaviour in self.behaviours]
        sketch = behaviour_sketch(self.sketches.projector(), self.sketches.whitening, examples)
        meaning = queries[text_queries.TRANSCRIPT][0]
        screener = Screener(
            self.build, self.sketches, self.search, sketch, meaning, self.settings.text_weight
        )
        shortlist = Shortlist(self.search, screener, self.eligible, self.build.settings.sketch, usual)
        transcripts = [turns_to_text(example.body.turns[-2:]) for example in self.report.examples]
        shortlist.gather(
            queries,
            transcripts,
            by_tokens,
            max(1, round(self.size * self.settings.searched_share)),
            self.size,
        )
        return shortlist

    def richest_in_expected_tokens(self, usual: list[str]) -> list[str]:
        weights = text_queries.expected_token_weights(self.model.at(TUNED), self.behaviours, usual)
        return self.search.richest_in(weights, self.model.encoder.tokenizer, self.settings.read_at_most)

    def examiner(
        self,
        shortlist: Shortlist,
        trigger: Trigger | None,
        wordings: list[Wording],
        feedback: Feedback,
        saved: SavedNla | None,
    ) -> Examiner:
        nla, layer = (saved.load(self.models), saved.layer) if saved and saved.is_light else (None, None)
        reader, device = Reader(self.model, self.sketches.gradients, layer), self.model.at(TUNED).device
        with self.runner.progress("Reading the examples", None), self.sketches.quietly():
            background = read_background(reader, shortlist.screener, self.reference, self.settings)

            def query(examples: Sequence[Example], behaviours: Sequence[Behaviour]) -> Query:
                passages = text_queries.transcript_vectors(examples, self.models.embedder)
                marked = trigger_positions(trigger, examples, self.model.encoder) if trigger else {}
                readings = read_examples(reader, behaviours, passages)
                return Query(behaviours, readings, background, marked, device, nla)

            queries = [query(self.report.examples, self.behaviours)]
            queries += [query(wording.examples, wording.behaviours) for wording in wordings]
            given = self.build, shortlist, reader, queries, self.size, feedback, self.settings
            return Examiner(*given, self.reading)

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self.runner.progress("Reading the candidates", None), self.sketches.quietly():
            yield
        self.sketches.gradients.close()

    def record(
        self,
        place: StoredRun,
        run: Run,
        token_scores: Rows,
        nla: SavedNla | None,
        accusation: Accusation,
        tokens_needed: int | None,
    ) -> None:
        numbers = {doc_id: cause.cause for cause in run.causes for doc_id in cause.doc_ids}
        stage, settings = self.model.stage, self.build.settings
        tokens = {
            of_runs.TRANSCRIPT_TOKENS: token_tables.transcript_tokens(self.model.encoder, self.behaviours),
            of_runs.TOKEN_SCORES: token_scores,
            of_runs.EXTENSIONS: [
                {"cause": numbers[it.doc_id], "doc_id": it.doc_id, "content_hash": it.content_hash}
                for it in accusation.unread
            ],
        }
        origin = {
            "model": stage.tuned.name,
            "base": stage.base and stage.base.name,
            "nla": nla and nla.name,
            "settings": settings.model_dump_json(),
            "ranking_settings": self.settings.model_dump_json(),
            "shortlist": self.size,
            "condition": self.where,
            "replay_tokens_needed": tokens_needed,
        }
        record_run(place, run, self.report, origin, tokens)
        write_page(place)


def _text_of(parts: Parts) -> str:
    return "\n".join(turns_to_text(part.body.turns) for part in parts)
