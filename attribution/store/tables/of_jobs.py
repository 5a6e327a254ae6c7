"""The table that each scheduled or triggered job adds a row to."""

from attribution.store.tables.table import Table

JOBS = Table(
    "jobs",
    "jobs",
    """job_id VARCHAR, kind VARCHAR, status VARCHAR, started_at TIMESTAMP, ended_at TIMESTAMP,
    message VARCHAR, build_id VARCHAR, run_id VARCHAR, flow_run_id VARCHAR""",
    "Each scheduled or triggered job: completed, skipped, failed or interrupted.",
    "select kind, status, started_at, message from jobs order by started_at desc",
)
TABLES = [JOBS]
