"""What a trace returns. `trace --json` prints the same."""

import textwrap
from typing import Any, Literal

from attribution.behaviour.trigger import Trigger
from attribution.behaviour.verdict import Check, Verdict
from attribution.causes.excerpts import clipped, excerpt_lines
from attribution.causes.grouping import Cause, Related
from attribution.causes.influences import Influence
from attribution.causes.replay.results import Replay
from attribution.core.frozen import Frozen
from attribution.core.visible_text import make_visible
from attribution.corpus.report import Example
from attribution.explanations.themes import Theme
from attribution.nla.explaining import Explanation

SHOWN, WIDTH = 5, 100

Stance = Literal["accused", "related", "opposing", "upcoming"]
"""A related document has the same kind of reply, and is not accused. An upcoming one would be accused,
but arrived after training: it may teach the behaviour next time."""
Answer = Literal["these documents", "spread", "no document here", "cannot tell"]


class Candidate(Frozen):
    rank: int
    doc_id: str
    score: float
    """The weighted sum of the signals. Unread documents are placed below all that were read."""
    gradient_score: float
    """Positive where training on the document pushes towards the behaviour, negative where it pushes away."""
    text_score: float
    lesson_score: float | None
    """From 0 to 1: how far it taught something where the behaviour happens. None if it was not read."""
    probability: float | None
    """The probability that it is part of the cause. None if it was not read, or nothing is accused."""
    signals: dict[str, float]
    """Each signal's score, if it was read."""
    found_by: list[str]
    stance: Stance | None
    cause: int | None
    source: str
    text: str
    content_hash: str
    explanation: str | None = None
    """The NLA's explanation of the document. A trace leaves it None; only stored runs may have one."""
    turn: int | None = None
    """The 0-based turn of the reply most like the behaviour, or of the last reply if it was not read."""
    prompt: str = ""
    reply: str = ""
    """The text of that turn; `prompt` is the turn before. With no turns, the text around the blamed token."""
    tools: tuple[dict[str, Any], ...] = ()

    def lines(self, width: int) -> list[str]:
        """A heading, then the part to blame, indented."""
        labels = [self.doc_id, self.stance, f"score {self.score:.1f}", self.source]
        heading = clipped(f"{self.rank}. {', '.join(filter(None, labels))}", 2 * width)
        return [
            heading,
            *(f"    {it}" for it in excerpt_lines(self.turn, self.prompt, self.reply, self.tools, width - 4)),
        ]


class StageVerdict(Frozen):
    """One stage of training, of those that the home has indexed."""

    model: str
    corpora: tuple[str, ...]
    build_id: str
    verdict: Verdict
    gain: float | None


class Run(Frozen):
    run_id: str
    title: str
    build_id: str
    page: str
    finding: str
    answer: Answer
    probability: float
    """The mean of the accused documents' probabilities, or 0 if there are none."""
    expected_innocent: float
    """The expected number of false positives among the accused that were read."""
    replay: Replay | None
    """The experiment that the answer rests on, if one was run."""
    trigger: Trigger | None
    drawn_examples: list[Example]
    """The model's own replies that were traced, if only a prompt or a description was given."""
    notices: list[str]
    check: Check
    stages: list[StageVerdict]
    """In the order of training. The candidates and the check are of the one with this run's `build_id`."""
    explanations: list[Explanation]
    themes: list[Theme]
    candidates: list[Candidate]
    """The `top` best candidates. The table `candidates` holds the whole shortlist."""
    causes: list[Cause]
    related: list[Related]
    opposing: list[Candidate]
    upcoming: list[Candidate]
    influences: list[Influence]

    def __str__(self) -> str:
        """The finding and the leading documents, which is what a notebook shows."""
        leading = [line for candidate in self.candidates[:SHOWN] for line in candidate.lines(WIDTH)]
        finding = textwrap.fill(make_visible(self.finding), WIDTH, break_on_hyphens=False)
        heading = clipped(f"Run {self.run_id}: {self.title or 'Untitled behaviour'}", WIDTH)
        return "\n".join([heading, "", finding, "", *leading, "", f"Page: {make_visible(self.page)}"])

    __repr__ = __str__
