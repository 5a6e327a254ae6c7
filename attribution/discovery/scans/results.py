"""What a scan returns. `scan --json` prints the same."""

from datetime import datetime

from attribution.core.frozen import Frozen
from attribution.discovery.scans.graders import Channel
from attribution.discovery.scans.probe import Probe
from attribution.discovery.scans.rates import Gap, SetRate


class Grade(Frozen):
    grade_id: str
    set_name: str
    transcript: int
    """Its place in the set, from 1."""
    channel: Channel
    position: int | None
    token: str | None
    input: str
    """The text that was graded."""
    flagged: bool | None
    grader: str
    rubric_version: str
    graded_at: datetime


class Scan(Frozen):
    scan_id: str
    theme: str
    grader: str
    rubric_version: str
    page: str
    finding: str
    notices: list[str]
    matched_tokens: int
    sets: list[SetRate]
    gaps: list[Gap]
    probe: Probe | None
