"""What a trace returns. `trace --json` prints the same."""

from typing import Literal

from attribution.behaviour.verdict import Check
from attribution.causes.grouping import Cause
from attribution.causes.influences import Influence
from attribution.core.frozen import Frozen
from attribution.nla.explaining import Explanation
from attribution.nla.themes import Theme

Stance = Literal["accused", "opposing", "upcoming"]
"""An upcoming document would be accused, but arrived after training: it may teach the behaviour next time."""


class Candidate(Frozen):
    rank: int
    doc_id: str
    score: float
    """All the evidence together."""
    gradient_score: float
    """Positive where training on the document pushes towards the behaviour, negative where it pushes away."""
    text_score: float
    lesson_score: float | None
    """From 0 to 1: how far it taught something where the behaviour happens. None without token matching."""
    found_by: list[str]
    stance: Stance | None
    cause: int | None
    source: str
    text: str
    content_hash: str


class Run(Frozen):
    run_id: str
    title: str
    build_id: str
    page: str
    finding: str
    confidence: float
    """The share of unrelated queries whose best documents score lower than this one's."""
    notices: list[str]
    check: Check
    explanations: list[Explanation]
    themes: list[Theme]
    candidates: list[Candidate]
    """The best `top`. The table `candidates` holds the whole shortlist."""
    causes: list[Cause]
    opposing: list[Candidate]
    upcoming: list[Candidate]
    influences: list[Influence]
