"""The tables that each build writes."""

from attribution.store.tables.table import Table

DOCUMENTS = Table(
    "documents",
    "builds",
    """doc_id VARCHAR, content_hash VARCHAR, source VARCHAR, file VARCHAR, record BIGINT, text VARCHAR,
    metadata JSON, copies BIGINT, tokens BIGINT, trained_tokens BIGINT, cut_tokens BIGINT, images BIGINT,
    content JSON, build_id VARCHAR, trained_on BOOLEAN""",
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
    "Each build, pruned or not, with what changed since the one before.",
    "select build_id, documents, added, changed, removed from builds order by created_at",
)
WATCHES = Table(
    "watches",
    "builds",
    """name VARCHAR, build_id VARCHAR, run_id VARCHAR, previous_run_id VARCHAR, new_doc_ids VARCHAR[],
    error VARCHAR""",
    "Each watched report's trace after each build, with the documents that are new among its best.",
    "select name, build_id, new_doc_ids from watches order by build_id desc",
)
TABLES = [DOCUMENTS, SKIPPED, BUILDS, WATCHES]
