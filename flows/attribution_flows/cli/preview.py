"""`attribution preview`"""

import json
from typing import TYPE_CHECKING, Annotated

from rich.text import Text

from attribution_flows.cli import flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.terminal import heading, notify, plain, print_json, say

if TYPE_CHECKING:
    from attribution.commands.preview import Preview, ShownDocument, ShownPart

STYLES = {"context": "dim", "trained": "green", "cut": "red"}
KINDS = {"chat": "conversation", "completion": "exchange", "text": "plain text", "tokens": "prepared tokens"}
LONGEST_SHOWN = 1200
"""Characters of one stretch of text. Its two ends are kept, since that is where a mask goes wrong."""


def preview(
    corpora: flags.Corpora = None,
    limit: Annotated[int, flag("Records to show from each file.")] = 3,
    start: Annotated[int, flag("The first record to show, counted from 1.")] = 1,
    full: Annotated[bool, flag("Show the middle of long texts too.", None, "--full")] = False,
    model: flags.Model = None,
    base: flags.Base = None,
    trust_remote_code: flags.TrustRemoteCode = None,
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
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Show how records are understood, and which tokens count as trained. Settings default to the home's."""
    options = flags.as_options(locals())
    from attribution.commands import preview as previewing

    shown = previewing.preview(corpora or [], home=home, limit=limit, start=start, **options)
    notify(filter(None, [shown.training, *shown.notices]))
    if as_json:
        print_json(shown.model_dump())
    else:
        print_preview(shown, full)


def print_preview(shown: "Preview", full: bool) -> None:
    for document in shown.documents:
        _print_document(document, full)
    for bad in shown.skipped:
        heading(f"{bad.file}, record {bad.record}")
        _print_labelled("skipped", bad.reason, "red", full)


def _print_document(document: "ShownDocument", full: bool) -> None:
    heading(f"{document.file}, record {document.record}")
    facts = [f"id {document.doc_id}", f"source {document.source}"]
    facts += [f"images left out: {document.images}"] if document.images else []
    facts += [f"metadata {json.dumps(document.metadata, ensure_ascii=False)}"] if document.metadata else []
    say(plain(", ".join(facts), "dim", limit=None if full else 300))
    has_rejected = any(part.sign < 0 for part in document.parts)
    for part in document.parts:
        side = ("Chosen " if part.sign > 0 else "Rejected ") if has_rejected else ""
        say((side + KINDS[part.kind]).capitalize() + _counts(part))
        if part.spans is None:
            for turn in part.turns:
                label = "masked" if turn.masked else turn.role or "text"
                _print_labelled(label, turn.text, STYLES["trained"] * (label in ("assistant", "text")), full)
        for span in part.spans or []:
            _print_labelled(span.state, span.text, STYLES[span.state], full)


def _counts(part: "ShownPart") -> str:
    if part.spans is None:
        return ""
    trained, cut = part.count("trained"), part.count("cut")
    counts = f": {trained:,} of {trained + part.count('context'):,} tokens trained"
    return counts + (f", {cut:,} more cut at the maximum length" if cut else "")


def _print_labelled(label: str, text: str, style: str, full: bool) -> None:
    """The label is on every line, so it outlasts a pipe and no text can pass for another kind."""
    half = LONGEST_SHOWN // 2
    if not full and (hidden := len(text) - LONGEST_SHOWN) > half:
        _print_labelled(label, text[:half], style, full)
        say(plain(f"{'':>11}… {hidden:,} more characters; --full shows them", "dim"))
        text = text[-half:]
    for line in text.replace("\n", "↵\n").removesuffix("\n").split("\n"):
        say(Text(f"{label:>10} |", style), plain(line, style))
