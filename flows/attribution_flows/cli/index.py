"""`attribution index`"""

from typing import TYPE_CHECKING, Annotated

from attribution_flows.cli import flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.running import running_flows
from attribution_flows.cli.terminal import notify, print_json, say

if TYPE_CHECKING:
    from attribution.indexing.building import BuildSummary


def index(
    corpora: flags.Corpora = None,
    model: flags.Model = None,
    base: flags.Base = None,
    nla: flags.NlaName = None,
    embedder: Annotated[str | None, flag("A sentence-transformers model, for search.", flags.MODEL)] = None,
    precision: flags.Precision = None,
    trust_remote_code: flags.TrustRemoteCode = None,
    sketch: Annotated[bool | None, flag("Sketch every document now, not each trace's shortlist.")] = None,
    sketch_width: Annotated[int | None, flag("Bytes in a stored sketch.")] = None,
    shard_tokens: Annotated[int | None, flag("Tokens in a shard: the most an interruption loses.")] = None,
    refit: Annotated[
        bool, flag("Fit the whitening again, which redoes the sketches.", None, "--refit")
    ] = False,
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
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Make a corpus searchable. The home remembers every setting, so a bare `index` brings it up to date."""
    options = flags.as_options(locals())
    with running_flows():
        from attribution_flows.indexing import index_flow

        summary = index_flow(corpora or [], options, home and str(home), refit)
    notify(summary.notices)
    if as_json:
        print_json(summary.model_dump())
    else:
        print_build(summary)


def print_build(summary: "BuildSummary") -> None:
    say(
        f"Build {summary.build_id} holds {summary.documents:,} documents: {summary.added:,} added, "
        f"{summary.changed:,} changed, {summary.removed:,} removed, {summary.skipped:,} skipped."
    )
