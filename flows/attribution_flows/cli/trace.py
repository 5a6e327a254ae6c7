"""`attribution trace`"""

from typing import Annotated

from attribution_flows.cli import flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.run_summary import print_run
from attribution_flows.cli.running import running_flows
from attribution_flows.cli.terminal import notify, print_json


def trace(
    report: flags.ReportFile = None,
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
    loaded = load_report(report, sample, prompt) if report or prompt or not like else None
    place = Home.at(home).open().writable()
    options = {"top": top, "shortlist": shortlist, "where": where, "prompt": prompt, "explain": explain}
    options |= {"all_tokens": all_tokens, "like": like, "replay_tokens": replay_tokens}
    with running_flows():
        from attribution_flows.tracing import trace_flow

        run = trace_flow(loaded.as_written() if loaded else None, options, str(place.path))
    notify(run.notices)
    if as_json:
        print_json(run.model_dump())
    else:
        print_run(run, place)
