"""The flows that a server offers. Their parameters come over the network, so none opens a user's file.

The home is `ATTRIBUTION_HOME`, and all else is what `attribution index` recorded there. Each flow imports its
libraries only once its input has been accepted.
"""

from contextlib import ExitStack
from typing import Any

from filelock import FileLock, Timeout
from prefect import Flow, flow

from attribution.corpus.report import load_report
from attribution.cures.remedies.remedy import RemedyName
from attribution.store.home import Home
from attribution.store.locks import only_build
from attribution_flows.artifacts import publish, publish_build, publish_nla, publish_run
from attribution_flows.jobs import as_job
from attribution_flows.ray_runner import BuildRunner
from attribution_flows.sent_reports import read_sent_report
from attribution_flows.summaries import describe_build
from attribution_flows.task_runner import TaskRunner

ALREADY_WAITING = "Another rebuild is already waiting its turn, and will take in the same changes."


@flow(name="index", persist_result=False)
def index(refit: bool = False, allow_shrink: bool = False) -> None:
    """Brings the index up to date with its corpus, then traces the watched reports.

    Args:
        refit: Fit the whitening again, which redoes the sketches.
        allow_shrink: Publish the build though it has lost documents that the model was trained on.
    """
    with as_job("index") as (home, job), ExitStack() as turn:
        if not _wait_for_turn(home, turn, insist=refit or allow_shrink):
            job.status, job.message = "skipped", ALREADY_WAITING
            publish("build", {"Skipped": [ALREADY_WAITING]})
            return
        from attribution.commands import index as indexing

        build = indexing.index(home=home.path, refit=refit, allow_shrink=allow_shrink, runner=BuildRunner())
        job.build_id, job.message = build.build_id, describe_build(build)
        publish_build(build)


@flow(name="trace", persist_result=False)
def trace(
    # The form starts from the default's type, and hides the box of one that is None.
    report: str | dict[str, Any] | None = "",
    prompt: str | None = "",
    where: str | None = "",
    top: int = 20,
    shortlist: int = 300,
    replay_tokens: int = 60_000,
) -> None:
    """Finds the training documents that taught a behaviour.

    Args:
        report: A behaviour report, a sentence that describes the behaviour, or the path of a report that
            an audit, a scan or a run wrote in this home.
        prompt: In place of a report: use the model's own reply to this.
        where: Search only documents that meet this SQL condition.
        top: How many candidates the summary shows.
        shortlist: How many documents to sketch, where the build has not.
        replay_tokens: The most tokens to train on, to test the suspects.
    """
    with as_job("trace") as (home, job):
        prompt = prompt or None  # A form's empty field.
        given = load_report(read_sent_report(report, home) if report else None, None, prompt)
        from attribution.commands import trace as tracing

        run = tracing.trace(
            given,
            home=home.path,
            prompt=prompt,
            where=where or None,
            top=top,
            shortlist=shortlist,
            replay_tokens=replay_tokens,
            runner=TaskRunner(),
        )
        job.build_id, job.run_id, job.message = run.build_id, run.run_id, run.title
        publish_run(run, home)


@flow(name="train-nla", persist_result=False)
def train_nla(minutes: float = 15, layer: int | None = None, seed: int = 0) -> None:
    """Trains an NLA for the home's base model on its corpus, into the home's folder `nlas`.

    Args:
        minutes: About how long to take.
        layer: The block to explain. Defaults to 87% of the way up.
        seed: For the adapter and the order of training.
    """
    with as_job("train-nla") as (home, job):
        from attribution.checkpoints.checkpoint import find_stage
        from attribution.commands import train_nla as training
        from attribution.store.build import Build

        recorded = Build.current(home).settings
        stage = find_stage(recorded.model)
        folder = training.train_nla(
            recorded.corpora,
            output=home.nlas / job.job_id,
            minutes=minutes,
            layer=layer,
            seed=seed,
            home=home.path,
            runner=TaskRunner(),
            model=(stage.base or stage.tuned).name,
            trust_remote_code=recorded.model.trust_remote_code,
            **recorded.reading.model_dump(),
            **recorded.loss.model_dump(),
        )
        job.message = f"The NLA is in {folder}. Give that to `attribution index --nla`."
        publish_nla(folder)


@flow(name="verify", persist_result=False)
def verify(
    run: str = "latest",
    prompts: list[str] | None = None,
    language: str | None = None,
    seeds: int = 1,
    subsample: int | None = None,
    keep: list[str] | None = None,
    remedy: RemedyName | None = None,
    replace: dict[str, str] | None = None,
) -> None:
    """Repeats the training: on everything, with a remedy, and without as many random documents.

    Args:
        run: The id of the trace to verify.
        prompts: Unseen prompts that bring the behaviour on. By default some are drawn.
        language: A reply shows the behaviour if it is in this language. By default the report decides.
        seeds: How many times to train each arm.
        subsample: Keep only this many unaccused documents.
        keep: Prompts on which the model must go on behaving as it does.
        remedy: What is done to the accused. By default they are dropped.
        replace: For an edit, the new text by the old.
    """
    with as_job("verify") as (home, job):
        from attribution.commands import verify as verification

        options: dict[str, Any] = {
            "probes": prompts,
            "keep": keep,
            "language": language,
            "seeds": seeds,
            "subsample": subsample,
            "remedy": remedy,
            "replace": replace,
        }
        result = verification.verify(run, home=home.path, runner=TaskRunner(), **options)
        job.run_id, job.message = result.run_id, result.summary
        publish("verification", {result.verdict.capitalize(): [result.summary]})


@flow(name="cure", persist_result=False)
def cure(
    run: str = "latest",
    prompts: list[str] | None = None,
    keep: list[str] | None = None,
    replace: dict[str, str] | None = None,
    attempts: int = 2,
    subsample: int | None = None,
) -> None:
    """Finds a remedy that cures the behaviour without harm, and writes its corpus into the home's `cures`.

    Args:
        run: The id of the trace whose behaviour is to be cured.
        prompts: Unseen prompts that bring the behaviour on. By default some are drawn.
        keep: Prompts on which the model must go on behaving as it does.
        replace: An edit to try first: the new text, by the old.
        attempts: The most remedies to retrain with.
        subsample: Retrain with only this many unaccused documents.
    """
    with as_job("cure") as (home, job):
        from attribution.commands import cure as curing

        output = home.path / "cures" / job.job_id
        result = curing.cure(
            run,
            output=output,
            probes=prompts,
            keep=keep,
            replace=replace,
            attempts=attempts,
            subsample=subsample,
            home=home.path,
            runner=TaskRunner(),
        )
        written = f"The corpus is in {output}." if result.corpus else ""
        job.run_id, job.message = result.run_id, f"{result.summary} {written}".strip()
        publish("cure", {result.verdict.capitalize(): [result.summary, written]})


FLOWS: list[Flow[..., None]] = [index, trace, verify, cure, train_nla]
"""`attribution serve` deploys each of these."""


def _wait_for_turn(home: Home, turn: ExitStack, insist: bool) -> bool:
    """Only one rebuild waits, or a schedule quicker than its builds would leave no room for traces."""
    try:
        with FileLock(home.path / "queue.lock", timeout=-1 if insist else 0):
            turn.enter_context(only_build(home))
    except Timeout:
        return False
    return True
