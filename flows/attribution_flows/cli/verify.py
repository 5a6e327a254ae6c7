"""`attribution verify`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import attribution
from attribution_flows.cli import flags, remedy_flags, retraining_flags, selection_flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.retraining_flags import TRAINING
from attribution_flows.cli.running import running_flows
from attribution_flows.cli.terminal import heading, out, plain, print_json, print_table, say

if TYPE_CHECKING:
    from attribution.cures.retraining.verification import Verification


def verify(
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
    samples: retraining_flags.Samples = 4,
    recipe: retraining_flags.Recipe = None,
    command: retraining_flags.Command = None,
    seeds: retraining_flags.Seeds = 1,
    subsample: retraining_flags.Subsample = None,
    export: Annotated[
        Path | None, flag("Only write the arms, to train elsewhere.", TRAINING, metavar="DIR")
    ] = None,
    trained: Annotated[str | None, flag("Read back an exported folder.", TRAINING, metavar="DIR")] = None,
    trace_again: Annotated[bool, flag("If some behaviour is left, trace it.", None, "--trace-again")] = False,
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Retrain on everything, with a remedy (by default, drop), and without as many random documents."""
    from attribution.store.stored_run import StoredRun

    stored = StoredRun.named(run, home)
    plan: dict[str, Any] = {"causes": cause or [], "ids": ids, "top": top, "where": where}
    plan |= {"seeds": seeds, "subsample": subsample, "writer": writer, "endpoint": endpoint}
    plan |= {"remedy": remedy, "replace": remedy_flags.substitutions(replace)}
    if export:
        arms = attribution.export_arms(run, output=export, home=home, **plan)
        _print_export(arms, as_json)
        return
    options = plan | {
        "probes": probes,
        "keep": keep,
        "language": language,
        "pattern": pattern,
        "judge": judge,
        "samples": samples,
        "recipe": recipe,
        "command": command,
        "trained": trained,
        "trace_again": trace_again,
    }
    with running_flows(home):
        from attribution_flows.verification import verify_flow

        result = verify_flow(stored.run_id, options, str(stored.home.path))
    if as_json:
        print_json(result.model_dump())
    else:
        heading(result.verdict.capitalize())
        out.print(plain(result.summary))
        print_evidence(result)


def _print_export(arms: list[Path], as_json: bool) -> None:
    if as_json:
        print_json({"arms": arms})
        return
    say("Train the base on each folder's data/, with the seed that ends its name, and save into its model/:")
    for arm in arms:
        say(f"  {arm}")
    say("Then run this again, with --trained in place of --export.")


def print_evidence(result: "Verification") -> None:
    out.print()
    rows = [(arm.arm, arm.removed, arm) for arm in result.arms]
    print_table(
        ["trained on", "removed", f"replies {result.matcher}", "log-probability", "held-out loss"],
        [
            [
                name,
                removed,
                f"{o.replies_shown} of {o.replies}: {o.reply_rate}",
                o.log_probability,
                o.held_out_loss,
            ]
            for name, removed, o in [*rows, *((f"({o.arm} model)", None, o) for o in result.references)]
        ],
    )
    for effect in result.side_effects:
        if effect.prompt is not None:
            heading(f"Worse on {effect.subject}")
            print_table(
                ["prompt", "before", "after"], [[effect.prompt, effect.reply_before, effect.reply_after]]
            )
    for arm in result.arms:
        say(f"The model of {arm.arm}: {', '.join(arm.folders)}")
    if result.retrace:
        say(f"What is left was traced: {result.retrace}")
