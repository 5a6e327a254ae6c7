"""What a trace returns. `trace --json` prints the same."""

from attribution.corpus.document import Frozen
from attribution.nla.explaining import Explanation
from attribution.nla.themes import Theme


class Candidate(Frozen):
    rank: int
    doc_id: str
    score: float
    """All the evidence, in standard deviations of the corpus."""
    gradient_score: float
    """Positive where training on the document pushes towards the behaviour, negative where it pushes away."""
    text_score: float
    found_by: list[str]
    source: str
    text: str
    content_hash: str


class Run(Frozen):
    run_id: str
    title: str
    build_id: str
    notices: list[str]
    explanations: list[Explanation]
    themes: list[Theme]
    candidates: list[Candidate]
    """The best `top`. The table `candidates` holds the whole shortlist."""
