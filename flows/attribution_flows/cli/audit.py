"""`attribution audit` and `overlap`"""

from typing import Annotated

from typer import Argument

import attribution
from attribution.core.runner import Runner
from attribution_flows.cli import flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.running import running_flows
from attribution_flows.cli.terminal import (
    heading,
    notify,
    out,
    plain,
    print_json,
    print_table,
    say,
    show_progress,
)


def audit(
    prompts: Annotated[str, Argument(help="A file of prompts: a few hundred, as varied as the model's use.")],
    drafts: Annotated[int, flag("How many reports to draft.", min=1)] = 10,
    max_tokens: Annotated[int, flag("The longest reply to sample.", min=1)] = 48,
    explain: Annotated[bool, flag("Compare the NLA's explanations too.")] = True,
    trace: Annotated[bool, flag("Trace every draft.", None, "--trace")] = False,
    model: flags.Model = None,
    base: flags.Base = None,
    nla: flags.NlaName = None,
    precision: flags.Precision = None,
    trust_remote_code: flags.TrustRemoteCode = None,
    chat_template: flags.ChatTemplate = None,
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Find what training changed, with no report and no training data, and draft a report for each change."""
    from attribution.core.comparisons import LEAST_UNITS
    from attribution.corpus.prompts import read_prompts

    options = flags.as_options(locals())
    options |= {"drafts": drafts, "max_tokens": max_tokens, "explain": explain, "trace": trace}
    read_prompts(prompts)  # Bad input is refused before anything slow starts.
    with running_flows(home):
        from attribution_flows.scanning import audit_flow

        result = audit_flow(prompts, options, str(home) if home else None)
    notify(result.notices)
    if as_json:
        print_json(result)
        return
    for draft in result.drafts:
        heading(f"{draft.rank}. {draft.change}")
        doubt = ": too few to tell whether it is a habit" if draft.prompts < LEAST_UNITS else ""
        out.print(plain(f"On {draft.prompts} of {draft.asked} prompts{doubt}. {draft.finding or ''}"))
        say(plain(draft.report, "cyan"))
    heading(f"Audit {result.audit_id}")
    say(f"The page: {result.page}")


def overlap(
    benchmark: Annotated[str, Argument(help="A file of questions, with or without their answers.")],
    similarity: Annotated[float, flag("The least cosine that counts as a rewording.")] = 0.85,
    reader: Annotated[
        str | None, flag("An entailment model for close calls, or none.", metavar="MODEL")
    ] = None,
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """List the benchmark's items that occur in the training corpus, word for word or reworded."""
    result = attribution.overlap(
        benchmark, similarity=similarity, reader=reader, home=home, runner=Runner(show_progress)
    )
    if as_json:
        print_json(result)
        return
    if result.matches:
        rows = [[m.item, m.kind, f"{m.similarity:.2f}", m.text, m.doc_id, m.document] for m in result.matches]
        print_table(["item", "kind", "similarity", "text", "doc_id", "document"], rows, limit=120)
    say(
        f"Of {result.items:,} items, {result.verbatim:,} occur word for word "
        f"and {result.reworded:,} reworded."
    )
