"""The token view alone, for `nla explain`."""

from collections.abc import Sequence
from pathlib import Path

from attribution.errors import InputError
from attribution.nla.explaining import Explanation
from attribution.nla.themes import find_themes
from attribution.pages.rendering import render_page
from attribution.pages.transcripts import arrange


def write_explanation_page(title: str, explanations: Sequence[Explanation], destination: Path) -> None:
    if destination.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"--page {destination} would be overwritten with HTML. Give a name that ends in .html."
        )
    rows = [explanation.model_dump() for explanation in explanations]
    transcripts = arrange([row for row in rows if not row["sample"]], rows)
    render_page(
        "explanation.html",
        destination,
        title=title or "Explanations",
        transcripts=transcripts,
        themes=find_themes(explanations),
    )
