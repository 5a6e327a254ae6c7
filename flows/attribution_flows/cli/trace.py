"""`attribution trace`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from attribution_flows.cli import flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.run_summary import print_run
from attribution_flows.cli.running import running_flows
from attribution_flows.cli.terminal import notify, print_json


def trace(
    reports: Annotated[
        list[Path] | None,
        Argument(help="A behaviour report, a transcript or an Inspect log. Several are traced in turn."),
    ] = None,
    top: Annotated[int, flag("How many candidates to print.", min=1)] = 20,
    shortlist: Annotated[int, flag("How many documents to sketch, where the build has not.", min=1)] = 300,
    where: Annotated[
        str | None, flag("Search only documents that meet this condition.", metavar="SQL")
    ] = None,
    sample: flags.Sample = None,
    prompt: flags.Prompt = None,
    like: Annotated[
        str | None,
        flag("Find more like this run's confirmed documents, and fewer like its rejected.", metavar="RUN"),
    ] = None,
    explain: Annotated[bool, flag("Run the NLA, and search with its explanations.")] = True,
    all_tokens: Annotated[
        bool, flag("For the page, explain 300 tokens either side of the behaviour.", None, "--all-tokens")
    ] = False,
    replay_tokens: Annotated[
        int, flag("The most tokens to train on, to test the suspects. 0 leaves them untested.", min=0)
    ] = 60_000,
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Find the training documents that taught a behaviour."""
    from attribution.corpus.report import load_report
    from attribution.store.home import Home

    # Bad input is refused before anything slow starts.
    paths: list[Path | None] = list(reports) if reports else [None]
    loaded = [load_report(path, sample, prompt) if path or prompt or not like else None for path in paths]
    place = Home.at(home).open().writable()
    options = {"top": top, "shortlist": shortlist, "where": where, "prompt": prompt, "explain": explain}
    options |= {"all_tokens": all_tokens, "like": like, "replay_tokens": replay_tokens}
    runs = []
    with running_flows(home):
        from attribution.models.models import ModelCache
        from attribution_flows.task_runner import model_cache
        from attribution_flows.tracing import trace_flow

        model_cache.set(ModelCache())
        for report in loaded:
            runs.append(run := trace_flow(report.as_written() if report else None, options, str(place.path)))
            notify(run.notices)
            if not as_json:
                print_run(run, place)
    if as_json:
        print_json([run.model_dump() for run in runs] if len(runs) > 1 else runs[0].model_dump())
