"""Whether a stored file is as it was written."""

from datetime import datetime
from pathlib import Path

from attribution.core.fingerprints import fingerprint_files


def is_intact(path: Path, checksum: str, checked_at: datetime | None = None) -> bool:
    """Whether the file is there with this checksum. One untouched since `checked_at` is not read again."""
    try:
        # Writing, replacing or copying a file moves its change time, which no program can set back.
        if checked_at and path.stat().st_ctime < checked_at.timestamp():
            return True
        return fingerprint_files([path]) == checksum
    except FileNotFoundError:
        return False
