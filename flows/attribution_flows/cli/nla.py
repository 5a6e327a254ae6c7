"""`attribution nla train`, `explain` and `evaluate`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import attribution
from attribution.core.runner import Runner
from attribution_flows.cli import flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.running import running_flows
from attribution_flows.cli.terminal import print_json, print_table, say, show_progress

app = typer.Typer(
    help="Train, use and measure a Natural Language Autoencoder. Settings default to the home's.",
    no_args_is_help=True,
)


@app.command()
def train(
    output: Annotated[Path, flag("A new folder for the NLA.", metavar="DIR")],
    corpora: flags.Corpora = None,
    model: flags.Model = None,
    minutes: Annotated[float, flag("About how long to take.")] = 15,
    joint_minutes: Annotated[
        float | None, flag("The joint stage's part of that: by default a quarter of those over 60.")
    ] = None,
    describer: Annotated[
        str | None, flag("A chat model to write the warm start's texts.", metavar="MODEL")
    ] = None,
    endpoint: flags.Endpoint = None,
    layer: Annotated[int | None, flag("The block to explain. Defaults to 87% of the way up.")] = None,
    seed: Annotated[int, flag("For the first weights and the order of training.")] = 0,
    precision: flags.Precision = None,
    trust_remote_code: flags.TrustRemoteCode = None,
    column: flags.Columns = None,
    split: flags.Split = None,
    skip_invalid: flags.SkipInvalid = None,
    chat_template: flags.ChatTemplate = None,
    home: flags.HomeDir = None,
) -> None:
    """Train an NLA for a model and its fine-tunes. Use the base model, and text not under suspicion.

    If it is interrupted, the same command carries on.
    """
    options = flags.as_options(locals()) | {"minutes": minutes, "layer": layer, "seed": seed}
    options |= {"joint_minutes": joint_minutes, "describer": describer, "endpoint": endpoint}
    with running_flows(home):
        from attribution_flows.nla_training import train_nla_flow

        folder = train_nla_flow(corpora or [], str(output), options, home and str(home))
    say(f"The NLA is in {folder}. Give that to `attribution index --nla`.")


@app.command()
def explain(
    report: flags.ReportFile = None,
    sample: flags.Sample = None,
    prompt: flags.Prompt = None,
    samples: Annotated[int, flag("Sampled explanations of each token, beside the greedy one.", min=0)] = 0,
    page: Annotated[Path | None, flag("Also write the token view here.", metavar="FILE.html")] = None,
    model: flags.Model = None,
    base: flags.Base = None,
    nla: flags.NlaName = None,
    precision: flags.Precision = None,
    trust_remote_code: flags.TrustRemoteCode = None,
    chat_template: flags.ChatTemplate = None,
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Say what the model was representing at each token of a transcript."""
    options = flags.as_options(locals())
    explanations = attribution.explain(
        report,
        sample=sample,
        prompt=prompt,
        samples=samples,
        page=page,
        home=home,
        runner=Runner(show_progress),
        **options,
    )
    if as_json:
        print_json({"explanations": [explanation.model_dump() for explanation in explanations]})
    else:
        rows = [[e.example, e.position, repr(e.token), e.text, f"{e.faithfulness:.2f}"] for e in explanations]
        print_table(["example", "position", "token", "explanation", "faithfulness"], rows)


@app.command()
def evaluate(
    corpora: flags.Corpora = None,
    documents: Annotated[int, flag("How many unseen documents to measure on.", min=2)] = 200,
    against: Annotated[str | None, flag("Another NLA, to compare with.", metavar="NLA")] = None,
    embedder: Annotated[str | None, flag("Matches explanations to their texts.", flags.MODEL)] = None,
    model: flags.Model = None,
    nla: flags.NlaName = None,
    precision: flags.Precision = None,
    trust_remote_code: flags.TrustRemoteCode = None,
    column: flags.Columns = None,
    split: flags.Split = None,
    skip_invalid: flags.SkipInvalid = None,
    chat_template: flags.ChatTemplate = None,
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Measure how true the explanations are, and how much of an activation they hold."""
    options = flags.as_options(locals())
    result = attribution.evaluate_nla(
        corpora or [],
        documents=documents,
        against=against,
        home=home,
        runner=Runner(show_progress),
        **options,
    )
    if as_json:
        print_json(asdict(result))
        return
    say(f"Variance explained at {result.positions:,} positions of {result.documents:,} unseen documents:")
    rows = [[name, value, result.gain.get(name)] for name, value in result.content.items()]
    columns = ["on content tokens", "FVE (95%)", *([f"gain over {against}"] if against else [])]
    print_table(columns, [row[: len(columns)] for row in rows])
    say(f"With the chat template's tokens too, which are easy: {result.fve:.2f}.")
    for place, share in result.picked_out.items():
        other = f", against {result.picked_out_against[place]:.0%}" if against else ""
        say(f"Explanations {place} that pick out their own text among up to 100: {share:.0%}{other}.")
