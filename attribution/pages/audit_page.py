"""An audit's page, made from its table and its drafts."""

from pathlib import Path

from attribution.corpus.report import Example, read_report
from attribution.pages.rendering import render_page, shortened
from attribution.store.database import read_table
from attribution.store.files import PAGE_FILE
from attribution.store.tables.of_scans import DRAFTS


def write_audit_page(folder: Path) -> Path:
    drafts = []
    for row in read_table(DRAFTS, folder):
        path = folder / Path(row["report"]).name  # The home may have moved.
        examples = read_report(path).examples if path.exists() else ()
        drafts.append(row | {"report": path, "examples": list(map(_shown, examples))})
    render_page(
        "audit.html",
        folder / PAGE_FILE,
        title="Audit",
        audit_id=folder.name,
        drafts=drafts,
        home=folder.parents[1],
    )
    return folder / PAGE_FILE


def _shown(example: Example) -> tuple[str, str, str, str]:
    """The last message, and the reply before, in and after its highlight."""
    reply, (start, stop) = example.reply, example.highlight_span or (0, 0)
    return shortened(example.body.turns[-2].text), reply[:start], reply[start:stop], reply[stop:]
