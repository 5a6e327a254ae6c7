"""`trace`: from a behaviour report to the documents that taught it."""

from attribution.behaviour.profile import profile_behaviour
from attribution.behaviour.reports import report_of_reply
from attribution.causes.feedback import Feedback
from attribution.causes.inquiry import Inquiry
from attribution.causes.notices import query_notices
from attribution.causes.preparation import prepare_examiner
from attribution.causes.reporting import Reporter
from attribution.causes.results import Run
from attribution.causes.stages import check_stages, stage_to_blame
from attribution.core.errors import InputError
from attribution.core.files import new_id
from attribution.core.pass_cache import PassCache
from attribution.core.runner import Runner
from attribution.corpus.report import Report, ReportLike, load_report
from attribution.discovery.audits.drawing import NEAREST, draw_examples
from attribution.explanations.account import explain_behaviour
from attribution.indexing.census import NO_BASE
from attribution.models.interpolation import TUNED
from attribution.models.models import ModelCache, Models
from attribution.nla.lookup import NO_NLA
from attribution.pages.run_page import write_page
from attribution.ranking.settings import RankingSettings, ReplaySettings
from attribution.retrieval.first_search import retrieve
from attribution.retrieval.scope import Scope
from attribution.retrieval.search import TextSearch
from attribution.retrieval.text_queries import explanation_vectors
from attribution.sketches.cache import SketchCache
from attribution.store.build import Build
from attribution.store.home import Home, HomeLike
from attribution.store.stamps import corpus_notices
from attribution.store.stored_run import StoredRun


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

    Args:
        report: A file, or its contents as a dictionary.
        top: How many candidates to return. All are stored.
        shortlist: How many documents the searches may propose.
        where: A SQL condition on `documents`, which narrows the search.
        sample: Which sample of an Inspect log is the report.
        prompt: In place of a report, a prompt whose reply is the behaviour.
        like: A run whose reviews steer this one, and whose report is traced if no other is given.
        explain: Whether to run the NLA and its rivals.
        all_tokens: Explains 300 tokens either side of the behaviour, for the page. It changes no finding.
        replay_tokens: The most that the replay may train on. With 0, the suspects are not tested.
        cache: Keeps the models loaded between the calls that share it.

    Returns:
        The run, with its answer, its causes and its best candidates.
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
    passes = PassCache.at(last.home.passes)
    if not last.manifest.earlier:
        Scope.of(last, where)  # Refused before any model is loaded.
    settings = RankingSettings(replay=ReplaySettings(tokens=replay_tokens))
    traced = _with_examples(last, cache.for_build(last.manifest), given or prompt or "", runner)
    is_described = given is not None and not given.examples

    # Find the stage of training that taught the behaviour, and its trigger.
    stages = check_stages(last, traced, is_described, cache, passes, runner)
    stage = stage_to_blame(stages)
    build, scope = stage.build, Scope.of(stage.build, where)
    models, ordinary = cache.for_build(build.manifest, recheck=False), list(scope.reference.values())
    passes = passes.within(models.identity)
    profile = profile_behaviour(
        models.model, traced, stage.behaviours, ordinary, settings.trigger, settings.wordings, runner
    )

    # Explain, and embed the explanations.
    nla_name = build.settings.nla if explain else NO_NLA
    account = explain_behaviour(
        models, profile, scope.reference_texts, nla_name, build.home.nlas, all_tokens, passes, runner
    )
    meanings = explanation_vectors(
        account.representation.distinctive, account.representation.themes, models.embedder
    )

    # Retrieve.
    size = max(shortlist, top) if build.settings.sketch else shortlist
    sketches = SketchCache(build, models, runner.progress, passes)
    retrieved = runner.step(retrieve, scope, models, sketches, profile, meanings, size, settings)

    # Rank, cut and replay.
    inquiry = Inquiry(scope, models, profile, settings, runner, passes)
    examiner = runner.step(prepare_examiner, inquiry, retrieved, size, feedback)
    conclusion = inquiry.conclude(stage.check, examiner)
    del examiner  # It holds the background's features.

    # Report.
    notices = corpus_notices(build.manifest) + ([] if models.stage.base else [NO_BASE])
    notices += query_notices(len(profile.behaviours), is_described, profile.wordings, feedback)
    place, reporter = StoredRun(build.home, new_id()), Reporter(inquiry, retrieved, conclusion, account)
    run, token_scores = reporter.describe(place, stages, meanings, notices, is_drawn=traced is not given)
    with place.whole_or_absent():
        runner.step(reporter.record, place, run, token_scores, size)
        write_page(place)
    return run.model_copy(update={"candidates": run.candidates[:top]})


def _feedback_on(run: StoredRun) -> Feedback:
    if not run.reviews:
        raise InputError(
            f"Run {run.run_id} has no reviews. Confirm or reject some with `attribution review`."
        )
    return Feedback(frozenset(run.confirmed), frozenset(run.rejected))


def _with_examples(build: Build, models: Models, given: Report | str, runner: Runner) -> Report:
    """Returns a report with examples, generating them if `given` is a prompt or only a description."""
    if isinstance(given, str):
        return report_of_reply(models.model.at(TUNED), given)
    if given.examples:
        return given
    keys = TextSearch(build, None, use_gpu=False).nearest(
        models.embedder.embed([given.description])[0], NEAREST
    )
    nearest = [document.parts for document in build.documents(keys)]
    return runner.step(draw_examples, models, given, nearest, runner.progress)
