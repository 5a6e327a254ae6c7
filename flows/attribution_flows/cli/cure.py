"""`attribution cure`"""

from typing import Annotated

from attribution_flows.cli import flags, remedy_flags, retraining_flags, selection_flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.retraining_flags import TRAINING
from attribution_flows.cli.running import running_flows
from attribution_flows.cli.runs import print_cleaning
from attribution_flows.cli.terminal import heading, out, plain, print_json
from attribution_flows.cli.verify import print_evidence

NOT_OPTIONS = {"run", "cause", "home", "as_json"}


def cure(
    output: Annotated[str, flag("A new folder for the cured corpus.", metavar="DIR")],
    run: flags.RunId = "latest",
    cause: selection_flags.Causes = None,
    ids: selection_flags.Ids = None,
    top: selection_flags.Top = None,
    where: selection_flags.Where = None,
    remedy: remedy_flags.Name = None,
    replace: remedy_flags.Replace = None,
    writer: remedy_flags.Writer = None,
    endpoint: flags.Endpoint = None,
    probes: retraining_flags.Probes = None,
    keep: retraining_flags.Keep = None,
    language: retraining_flags.Language = None,
    pattern: retraining_flags.Pattern = None,
    judge: retraining_flags.Judge = None,
    samples: retraining_flags.Samples = 2,
    recipe: retraining_flags.Recipe = None,
    command: retraining_flags.Command = None,
    seeds: retraining_flags.Seeds = 1,
    subsample: retraining_flags.Subsample = None,
    attempts: Annotated[int, flag("The most remedies to retrain with.", TRAINING, min=1)] = 2,
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Find a remedy that retraining shows to cure the behaviour without harm, and write that corpus."""
    options = {name: value for name, value in locals().items() if name not in NOT_OPTIONS}
    options |= {"causes": cause or [], "replace": remedy_flags.substitutions(replace)}
    from attribution.store.stored_run import StoredRun

    stored = StoredRun.named(run, home)
    with running_flows(home):
        from attribution_flows.verification import cure_flow

        result = cure_flow(stored.run_id, options, str(stored.home.path))
    if as_json:
        print_json(result.model_dump())
        return
    heading(f"Cured, by {result.remedy}" if result.corpus else "No cure")
    out.print(plain(result.summary))
    print_evidence(result.verifications[-1])
    if result.corpus:
        heading("The corpus")
        print_cleaning(result.corpus)
