"""The tables that users query. Columns may be added; none is ever renamed or removed."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Table:
    name: str
    folder: Literal["builds", "runs"]
    """Each build or run keeps its rows in `<folder>/<id>/<name>.parquet`."""
    columns: str
    about: str
    example: str
    current_build_only: bool = False

    @property
    def column_names(self) -> list[str]:
        return [column.split()[0] for column in self.columns.split(",")]


DOCUMENTS = Table(
    "documents",
    "builds",
    """doc_id VARCHAR, content_hash VARCHAR, source VARCHAR, file VARCHAR, record BIGINT, text VARCHAR,
    metadata JSON, copies BIGINT, tokens BIGINT, trained_tokens BIGINT, cut_tokens BIGINT, images BIGINT,
    content JSON, build_id VARCHAR""",
    "The documents of the current build.",
    "select source, count(*) from documents group by source",
    current_build_only=True,
)
SKIPPED = Table(
    "skipped",
    "builds",
    "file VARCHAR, record BIGINT, line BIGINT, reason VARCHAR, build_id VARCHAR",
    "Records that --skip-invalid left out of the current build.",
    "select file, line, reason from skipped",
    current_build_only=True,
)
BUILDS = Table(
    "builds",
    "builds",
    """build_id VARCHAR, created_at TIMESTAMP, documents BIGINT, added BIGINT, changed BIGINT, removed BIGINT,
    skipped BIGINT, embedded BIGINT, sketched BIGINT, model VARCHAR, settings JSON""",
    "Each build, with what changed since the one before.",
    "select build_id, documents, added, changed, removed from builds order by created_at",
)
RUNS = Table(
    "runs",
    "runs",
    """run_id VARCHAR, title VARCHAR, created_at TIMESTAMP, build_id VARCHAR, model VARCHAR, base VARCHAR,
    nla VARCHAR, settings JSON, shortlist BIGINT, condition VARCHAR, report JSON, notices VARCHAR[]""",
    "Each trace, with the model, settings and report that reproduce it.",
    "select run_id, title, created_at from runs order by created_at desc",
)
EXPLANATIONS = Table(
    "explanations",
    "runs",
    """run_id VARCHAR, example BIGINT, position BIGINT, token VARCHAR, in_reply BOOLEAN, text VARCHAR,
    sample BIGINT, faithfulness DOUBLE, base_text VARCHAR""",
    "What the NLA read in the tuned model's activations.",
    "select example, position, token, text from explanations where not in_reply",
)
THEMES = Table(
    "themes",
    "runs",
    """run_id VARCHAR, word VARCHAR, share DOUBLE, base_share DOUBLE, examples BIGINT, before_reply BOOLEAN,
    first_token VARCHAR""",
    "The words that recur in a run's explanations, and are rarer in the base model's.",
    "select word, share, base_share from themes",
)
CANDIDATES = Table(
    "candidates",
    "runs",
    """run_id VARCHAR, rank BIGINT, doc_id VARCHAR, score DOUBLE, gradient_score DOUBLE, text_score DOUBLE,
    found_by VARCHAR[], source VARCHAR, text VARCHAR, content_hash VARCHAR""",
    "Each run's whole shortlist, with the documents as they were then.",
    "select run_id, rank, source, text from candidates where rank <= 10 order by run_id, rank",
)
TABLES = [DOCUMENTS, SKIPPED, BUILDS, RUNS, EXPLANATIONS, THEMES, CANDIDATES]
