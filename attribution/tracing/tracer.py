"""One trace, from the report to the stored run."""

from datetime import UTC, datetime
from pathlib import Path

from attribution.corpus.report import Report, ReportLike, load_report
from attribution.errors import InputError
from attribution.gradients.cache import SketchCache
from attribution.gradients.queries import behaviour_sketch
from attribution.indexing.census import NO_BASE
from attribution.instruments import Instruments
from attribution.models.interpolation import TUNED
from attribution.nla.autoencoder import Nla
from attribution.nla.card import NO_NLA, find_nla
from attribution.nla.explaining import MAX_EXAMPLES, Explanation, explain_transcripts, telling_positions
from attribution.nla.themes import find_themes
from attribution.retrieval.embedder import Vectors
from attribution.retrieval.search import TextSearch
from attribution.runner import Runner
from attribution.store import database
from attribution.store.build import Build
from attribution.store.files import new_folder, new_id
from attribution.store.home import Home, HomeLike
from attribution.store.tables import of_runs as tables
from attribution.tracing.reports import encode_examples, report_of_reply
from attribution.tracing.results import Candidate, Run
from attribution.tracing.scoring import Scorer
from attribution.tracing.shortlist import Shortlist
from attribution.tracing.text_queries import text_queries, transcript_vectors

NO_EXPLANATIONS = (
    "No NLA fits this model, so the search used the transcripts alone. To get one, run "
    "`attribution nla train CORPUS --model MODEL --output FOLDER`, then `attribution index --nla FOLDER`."
)


def trace(
    report: ReportLike | None = None,
    *,
    home: HomeLike = None,
    top: int = 20,
    shortlist: int = 300,
    where: str | None = None,
    sample: str | None = None,
    prompt: str | None = None,
    runner: Runner | None = None,
) -> Run:
    """Ranks the current build's documents by how far each taught the behaviour, and stores the run."""
    if min(top, shortlist) < 1:
        raise InputError("--top and --shortlist count documents. Give numbers above zero.")
    given = load_report(report, sample, prompt)
    build = Build.current(Home.at(home))
    instruments = Instruments.for_build(build.manifest)
    given = given or report_of_reply(instruments.model.at(TUNED), prompt or "")
    size = max(shortlist, top) if build.settings.sketch else shortlist
    run = _Tracer(build, instruments, given, size, where, runner or Runner()).run()
    return run.model_copy(update={"candidates": run.candidates[:top]})


class _Tracer:
    def __init__(
        self,
        build: Build,
        instruments: Instruments,
        report: Report,
        size: int,
        where: str | None,
        runner: Runner,
    ) -> None:
        self.build, self.instruments, self.report = build, instruments, report
        self.size, self.where, self.runner = size, where, runner
        self.transcripts = encode_examples(instruments.encoder, report.examples)
        self.eligible = build.keys(where)
        if not len(self.eligible):
            raise InputError(f"--where {where} matches no document. Try the condition in `attribution sql`.")
        self.search = TextSearch(build, self.eligible if where else None)
        self.sketches = SketchCache(build, instruments, runner.progress)
        self.nla = find_nla(build.settings.nla, instruments.model.at(TUNED))

    def run(self) -> Run:
        step = self.runner.step
        explanations = step(self.explain, self.nla) if self.nla else []
        themes = find_themes(explanations)
        queries = step(text_queries, self.report, explanations, themes, self.instruments.embedder)
        shortlist = step(self.rank, queries)
        run = Run(
            run_id=new_id(),
            title=self.report.title,
            build_id=self.build.manifest.build_id,
            notices=self.notices(),
            explanations=explanations,
            themes=themes,
            candidates=self.candidates(shortlist),
        )
        step(self.store, run)
        return run

    def explain(self, folder: Path) -> list[Explanation]:
        nla = Nla.load(folder, self.build.settings.model, self.instruments.stage)
        transcripts = self.transcripts[:MAX_EXAMPLES]
        positions = [telling_positions(transcript) for transcript in transcripts]
        return explain_transcripts(nla, self.instruments.model, transcripts, positions, self.runner.progress)

    def rank(self, queries: dict[str, Vectors]) -> Shortlist:
        query = behaviour_sketch(self.instruments.model, self.sketches.whitening, self.transcripts)
        transcripts = transcript_vectors(self.report.examples, self.instruments.embedder)
        shortlist = Shortlist(
            self.search, Scorer(self.build, self.sketches, self.search, query, transcripts), self.eligible
        )
        shortlist.gather(queries, self.size, self.build.settings.sketch)
        return shortlist

    def candidates(self, shortlist: Shortlist) -> list[Candidate]:
        evidence = shortlist.evidence
        documents = sorted(
            self.build.documents(evidence, self.where), key=lambda d: -evidence[d.content_hash].score
        )
        return [
            Candidate(
                rank=rank,
                doc_id=document.doc_id,
                score=evidence[document.content_hash].score,
                gradient_score=evidence[document.content_hash].gradient,
                text_score=evidence[document.content_hash].text,
                found_by=shortlist.found_by[document.content_hash],
                source=document.source,
                text=document.text,
                content_hash=document.content_hash,
            )
            for rank, document in enumerate(documents, 1)
        ]

    def notices(self) -> list[str]:
        conditions = {
            NO_BASE: not self.instruments.stage.base,
            NO_EXPLANATIONS: not self.nla and self.build.settings.nla != NO_NLA,
            f"All examples were ranked, and the first {MAX_EXAMPLES} explained.": self.nla
            and len(self.transcripts) > MAX_EXAMPLES,
        }
        return [notice for notice, applies in conditions.items() if applies]

    def store(self, run: Run) -> None:
        home, stage = self.build.home, self.instruments.stage
        row = run.model_dump(include={"title", "build_id", "notices"}) | {
            "created_at": datetime.now(UTC).replace(tzinfo=None),
            "model": stage.tuned.name,
            "base": stage.base and stage.base.name,
            "nla": self.nla and (self.build.settings.nla or self.nla.name),
            "settings": self.build.settings.model_dump_json(),
            "shortlist": self.size,
            "condition": self.where,
            "report": self.report.model_dump_json(exclude_defaults=True),
        }
        contents = {
            tables.RUNS: [row],
            tables.EXPLANATIONS: [explanation.model_dump() for explanation in run.explanations],
            tables.THEMES: [theme.model_dump() for theme in run.themes],
            tables.CANDIDATES: [candidate.model_dump() for candidate in run.candidates],
        }
        with new_folder(home.runs / run.run_id, scratch_in=home.scratch) as folder:
            for table, rows in contents.items():
                database.write_table(table, [row | {"run_id": run.run_id} for row in rows], folder)
