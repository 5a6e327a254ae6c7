"""The description of one table."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Table:
    name: str
    folder: Literal["builds", "runs", "jobs", "scans", "audits", "reviews"]
    """Each build, run and so on keeps its rows in `<folder>/<id>/<name>.parquet`."""
    columns: str
    about: str
    example: str
    current_build_only: bool = False

    @property
    def column_names(self) -> list[str]:
        return [column.split()[0] for column in self.columns.split(",")]
