"""The token view alone, for `nla explain`."""

from collections.abc import Sequence
from pathlib import Path

from attribution.explanations.themes import find_themes
from attribution.nla.explaining import Explanation
from attribution.pages.rendering import render_page
from attribution.pages.transcripts import arrange


def write_explanation_page(title: str, explanations: Sequence[Explanation], destination: Path) -> None:
    rows = [explanation.model_dump() for explanation in explanations]
    transcripts = arrange([row for row in rows if not row["sample"]], rows)
    texts = ["".join(token.text for token in transcript.tokens) for transcript in transcripts]
    render_page(
        "explanation.html",
        destination,
        scripts=["tokens.js"],
        title=title or "Explanations",
        transcripts=transcripts,
        themes=find_themes(explanations, transcripts=texts),
    )
