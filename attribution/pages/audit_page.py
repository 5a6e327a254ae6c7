"""An audit's page, made from its table and its drafts."""

import json
from pathlib import Path

from attribution.core import intervals
from attribution.core.comparisons import LEAST_UNITS
from attribution.core.files import PAGE_FILE
from attribution.corpus.report import read_report
from attribution.pages.rendering import render_page
from attribution.pages.transcripts import exchange_of
from attribution.store.database import read_table
from attribution.store.tables.of_scans import DRAFTS


def write_audit_page(folder: Path) -> Path:
    drafts = []
    for row in read_table(DRAFTS, folder):
        path = folder / Path(row["report"]).name  # The home may have moved.
        examples = read_report(path).examples if path.exists() else ()
        # A draft is there to be edited, so a stored reply goes only with the message that it answered.
        replies = json.loads(row["base_replies"] or "{}")
        pairs = [(exchange, replies.get(exchange.message)) for exchange in map(exchange_of, examples)]
        rate = row["asked"] and intervals.share(row["prompts"], row["asked"])
        drafts.append(row | {"report": path, "examples": pairs, "rate": rate})
    render_page(
        "audit.html",
        folder / PAGE_FILE,
        title="Audit",
        audit_id=folder.name,
        drafts=drafts,
        least_prompts=LEAST_UNITS,
        home=folder.parents[1],
    )
    return folder / PAGE_FILE
