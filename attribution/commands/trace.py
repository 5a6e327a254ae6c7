"""One trace, from the report to the stored run."""

import gc

from attribution.behaviour.reports import report_of_reply
from attribution.behaviour.tokens import find_behaviours
from attribution.behaviour.verdict import Check, reach_verdict
from attribution.causes.accusation import Accusation, data_may_be_guilty
from attribution.causes.cutoff import cut_off
from attribution.causes.influences import measure_influences
from attribution.causes.recording import record_run
from attribution.causes.results import Run
from attribution.core.errors import InputError
from attribution.core.runner import Runner
from attribution.corpus.report import Report, ReportLike, load_report
from attribution.gradients.cache import SketchCache
from attribution.gradients.queries import behaviour_sketch
from attribution.indexing.census import NO_BASE
from attribution.models.embedder import Vectors
from attribution.models.interpolation import TUNED, StageModel
from attribution.models.models import ModelCache, Models
from attribution.nla.interface import SavedNla
from attribution.nla.lookup import NO_NLA, find_nla, how_to_get_one
from attribution.pages.run_page import write_page
from attribution.ranking import text_queries, token_tables
from attribution.ranking.representation import MAX_EXAMPLES, Representation, explain_report
from attribution.ranking.scoring import Scorer
from attribution.ranking.shortlist import READ_AT_MOST, Shortlist
from attribution.ranking.token_matching import TokenMatch, TokenMatcher
from attribution.retrieval.search import TextSearch
from attribution.store.build import Build
from attribution.store.contents import read_contents
from attribution.store.files import new_id
from attribution.store.home import Home, HomeLike
from attribution.store.stored_run import StoredRun
from attribution.store.tables import of_runs

SHADED_CANDIDATES = 12
LEAST_REFERENCE = 20
FEW_DOCUMENTS = (
    f"Scores are scaled on fewer than {LEAST_REFERENCE} documents, so the confidence means little."
)
UNFINISHED = (
    f"The cause goes on past {READ_AT_MOST:,} documents. Remove it by source, or trace again after `clean`."
)
NO_EXPLANATIONS = "No NLA fits this model, so the search used the transcripts alone."


def trace(
    report: ReportLike | None = None,
    *,
    home: HomeLike = None,
    top: int = 20,
    shortlist: int = 300,
    where: str | None = None,
    sample: str | None = None,
    prompt: str | None = None,
    explain: bool = True,
    all_tokens: bool = False,
    runner: Runner | None = None,
    cache: ModelCache | None = None,
) -> Run:
    """Ranks the current build's documents by how far each taught the behaviour, and stores the run.

    `all_tokens` explains 300 tokens either side of the behaviour, for the page, and changes no finding.
    Calls that share a `cache` load the models once.
    """
    if min(top, shortlist) < 1:
        raise InputError("--top and --shortlist count documents. Give numbers above zero.")
    given = load_report(report, sample, prompt)
    build = Build.current(Home.at(home))
    models = (cache or ModelCache()).for_build(build.manifest)
    given = given or report_of_reply(models.model.at(TUNED), prompt or "")
    size = max(shortlist, top) if build.settings.sketch else shortlist
    run = _Tracer(build, models, given, size, where, runner or Runner()).run(explain, all_tokens)
    return run.model_copy(update={"candidates": run.candidates[:top]})


class _Tracer:
    def __init__(
        self,
        build: Build,
        models: Models,
        report: Report,
        size: int,
        where: str | None,
        runner: Runner,
    ) -> None:
        self.build, self.report, self.size, self.where, self.runner = build, report, size, where, runner
        self.models = models
        self.eligible = build.keys(where)
        if not len(self.eligible):
            raise InputError(f"--where {where} matches no document. Try the condition in `attribution sql`.")
        self.search = TextSearch(build, self.eligible if where else None)
        self.sketches = SketchCache(build, models, runner.progress)
        self.background = list(read_contents(build.whitening.reference).values())
        with runner.progress("Checking the behaviour", None):
            self.behaviours = runner.step(find_behaviours, self.model, report)

    @property
    def model(self) -> StageModel:
        """The tuned model, loaded on demand. Do not keep a reference: a large NLA unloads it."""
        return self.models.model

    def run(self, explain: bool, all_tokens: bool) -> Run:
        step, nla_name = self.runner.step, self.build.settings.nla if explain else NO_NLA
        check = step(reach_verdict, self.model.at(TUNED), self.report, self.behaviours, self.background)
        nla = find_nla(nla_name, self.model.at(TUNED))
        given = self.models, self.report, self.behaviours, all_tokens, self.runner.progress
        shown = step(explain_report, nla, *given) if nla else Representation([], [], [])
        gc.collect()  # The NLA is a second copy of the model, held by reference cycles.
        meanings = text_queries.explanation_vectors(shown.distinctive, shown.themes, self.models.embedder)
        shortlist = step(self.rank, text_queries.by_kind(self.report, meanings, self.models.embedder), check)
        accusation = Accusation(self.build, shortlist, check, self.where)
        causes = step(accusation.causes, meanings.each, self.background)
        candidates = accusation.candidates(causes)
        place = StoredRun(self.build.home, new_id())
        run = Run(
            run_id=place.run_id,
            title=self.report.title,
            build_id=self.build.manifest.build_id,
            page=str(place.page),
            finding=accusation.finding(causes),
            confidence=accusation.confidence,
            notices=accusation.notices()
            + self.notices(shortlist, lacks_nla=not nla and nla_name != NO_NLA, explained=bool(nla)),
            check=check,
            explanations=shown.explanations,
            themes=shown.themes,
            candidates=candidates,
            causes=causes,
            opposing=[candidate for candidate in reversed(candidates) if candidate.stance == "opposing"],
            upcoming=[candidate for candidate in candidates if candidate.stance == "upcoming"],
            influences=step(measure_influences, self.build, shortlist.scorer),
        )
        step(self.record, place, run, accusation, shortlist.scorer, nla)
        return run

    def rank(self, queries: dict[str, Vectors], check: Check) -> Shortlist:
        examples = [behaviour.transcript.loss_on(behaviour.weights) for behaviour in self.behaviours]
        query = behaviour_sketch(self.sketches.projector(), self.sketches.whitening, examples)
        scorer = Scorer(self.build, self.sketches, self.search, query, queries[text_queries.TRANSCRIPT][0])
        shortlist = Shortlist(self.search, scorer, self.eligible, self.build.settings.sketch, cut_off)
        shortlist.gather(queries, self.size)
        with self.runner.progress("Matching candidates' tokens", None), self.sketches.quietly():
            matcher = TokenMatcher(self.model, self.behaviours, self.background)

            def match(keys: list[str]) -> list[TokenMatch]:
                parts = {document.content_hash: document.parts for document in self.build.documents(keys)}
                return matcher.match([parts[key] for key in keys])

            shortlist.match_tokens(match, until_whole=data_may_be_guilty(check))
        self.model.free_int8()
        return shortlist

    def notices(self, shortlist: Shortlist, lacks_nla: bool, explained: bool) -> list[str]:
        conditions = {
            NO_BASE: not self.model.stage.base,
            f"{NO_EXPLANATIONS} {how_to_get_one(self.model.at(TUNED))}": lacks_nla,
            UNFINISHED: shortlist.is_unfinished,
            FEW_DOCUMENTS: len(self.background) < LEAST_REFERENCE,
            f"All examples were ranked, and the first {MAX_EXAMPLES} explained.": explained
            and len(self.behaviours) > MAX_EXAMPLES,
        }
        return [notice for notice, applies in conditions.items() if applies]

    def record(
        self, place: StoredRun, run: Run, accusation: Accusation, scorer: Scorer, nla: SavedNla | None
    ) -> None:
        stage, settings = self.model.stage, self.build.settings
        typical = {doc_id for cause in run.causes for doc_id in cause.typical}
        shaded = [
            (document, candidate.gradient_score)
            for document, candidate in zip(accusation.documents, run.candidates, strict=True)
            if candidate.rank <= SHADED_CANDIDATES or candidate.doc_id in typical
        ]
        projector = self.sketches.projector()
        tokens = {
            of_runs.TRANSCRIPT_TOKENS: token_tables.transcript_tokens(self.model.encoder, self.behaviours),
            of_runs.TOKEN_SCORES: token_tables.token_scores(
                projector, self.sketches.whitening, scorer.query, shaded
            ),
        }
        origin = {
            "model": stage.tuned.name,
            "base": stage.base and stage.base.name,
            "nla": nla and nla.name,
            "settings": settings.model_dump_json(),
            "shortlist": self.size,
            "condition": self.where,
        }
        record_run(place, run, self.report, origin, tokens)
        write_page(place)
