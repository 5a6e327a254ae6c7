"""`attribution index`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from attribution.core.runner import Executor
from attribution_flows.cli import flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.running import running_flows
from attribution_flows.cli.terminal import notify, print_json, say
from attribution_flows.summaries import describe_build, describe_watch

if TYPE_CHECKING:
    from attribution.commands.index import BuildSummary

MACHINES = "Where shards run"


def index(
    corpora: flags.Corpora = None,
    model: flags.Model = None,
    base: flags.Base = None,
    nla: flags.NlaName = None,
    embedder: Annotated[str | None, flag("A sentence-transformers model, for search.", flags.MODEL)] = None,
    precision: flags.Precision = None,
    quantize: flags.Quantize = None,
    trust_remote_code: flags.TrustRemoteCode = None,
    batch_tokens: Annotated[
        int | None, flag("Tokens in one pass of the model; 0 suits the device.", flags.MODEL)
    ] = None,
    sketch: Annotated[bool | None, flag("Sketch every document now, not each trace's shortlist.")] = None,
    sketch_width: Annotated[int | None, flag("Bytes in a stored sketch.")] = None,
    shard_tokens: Annotated[int | None, flag("Tokens in a shard: the most an interruption loses.")] = None,
    refit: Annotated[
        bool, flag("Fit the whitening again, which redoes the sketches.", None, "--refit")
    ] = False,
    allow_shrink: Annotated[
        bool, flag("Publish this build though it has lost trained-on documents.", None, "--allow-shrink")
    ] = False,
    always_allow_shrink: Annotated[bool | None, flag("The same for every later build, nightly too.")] = None,
    keep_builds: Annotated[int | None, flag("How many builds to keep for rolling back; at first 5.")] = None,
    audit: Annotated[
        str | None, flag("Prompts to audit and trace after every build; or 'none'.", metavar="FILE")
    ] = None,
    executor: Annotated[Executor | None, flag("In this process, or on Ray.", MACHINES)] = None,
    ray_address: Annotated[
        str | None, flag("An existing cluster; 'local' starts one here.", MACHINES)
    ] = None,
    workers: Annotated[int | None, flag("Ray workers; 0 is one for each GPU, if any.", MACHINES)] = None,
    devices: Annotated[
        str | None, flag("This machine's GPUs, a worker for each: all, 0,1 or 0+1,2+3; or 'auto'.", MACHINES)
    ] = None,
    column: flags.Columns = None,
    split: flags.Split = None,
    revision: flags.Revision = None,
    subset: flags.Subset = None,
    encoding: flags.Encoding = None,
    text_unit: flags.TextUnit = None,
    skip_invalid: flags.SkipInvalid = None,
    train_on: flags.TrainOn = None,
    chat_template: flags.ChatTemplate = None,
    template_argument: flags.TemplateArguments = None,
    max_length: flags.MaxLength = None,
    trainer_record: flags.TrainerRecord = None,
    after: Annotated[
        str | None,
        flag(
            "The build of the stage before; 'auto' finds it by its weights; or 'none'.",
            flags.MODEL,
            metavar="BUILD",
        ),
    ] = None,
    trained_where: Annotated[
        str | None,
        flag("The documents that were trained on; 'auto' is those first indexed.", flags.LOSS, metavar="SQL"),
    ] = None,
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Make a corpus searchable. The home remembers every setting, so a bare `index` brings it up to date."""
    options = flags.as_options(locals())
    _refuse_bad_input(corpora or [], options, home)
    with running_flows(home):
        from attribution_flows.indexing import index_flow

        summary = index_flow(corpora or [], options, str(home) if home else None, refit, allow_shrink)
    notify(summary.notices)
    if as_json:
        print_json(summary.model_dump())
    else:
        print_build(summary)


def _refuse_bad_input(corpora: list[str], options: Any, home: Path | None) -> None:
    """Before anything slow starts."""
    from attribution.indexing.options import settings_for
    from attribution.store.stamps import stamp_inputs

    stamp_inputs(settings_for(home, corpora, options))


def print_build(summary: "BuildSummary") -> None:
    say(describe_build(summary))
    for result in summary.watched:
        say(f"Watched report {describe_watch(result)}")
