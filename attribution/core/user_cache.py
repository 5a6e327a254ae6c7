"""Where things are kept that serve every home, and that can be made again."""

import os
from pathlib import Path


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "attribution"


def make_user_cache() -> Path:
    """Closed to other users, since it holds text from corpora and transcripts."""
    user_cache().mkdir(parents=True, exist_ok=True, mode=0o700)
    return user_cache()
