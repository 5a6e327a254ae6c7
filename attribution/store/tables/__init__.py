"""The tables that users query. Columns may be added; none is ever renamed or removed."""

from attribution.store.tables import of_builds, of_jobs, of_runs, of_scans, of_verifications
from attribution.store.tables.table import Table

__all__ = ["TABLES", "Table"]

TABLES = [*of_builds.TABLES, *of_runs.TABLES, *of_verifications.TABLES, *of_scans.TABLES, *of_jobs.TABLES]
