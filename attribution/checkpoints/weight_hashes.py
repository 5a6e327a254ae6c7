"""The hash of a checkpoint's files, kept in the user's cache for as long as they are untouched."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from attribution.core.fingerprints import fingerprint, fingerprint_files
from attribution.core.user_cache import make_user_cache

LEAST_BYTES = 2**28
"""Less than this is hashed in a tenth of a second."""
SETTLED_SECONDS = 3
"""Some file systems keep times so coarsely that a second write this soon would not show."""
HASH_LENGTH = 16


def hash_weights(files: Sequence[Path]) -> str:
    """As `fingerprint_files`. Any write moves a file's change time, which no program can set back."""
    stats = [path.stat() for path in files]
    is_settled = all(time.time() - stat.st_ctime > SETTLED_SECONDS for stat in stats)
    if sum(stat.st_size for stat in stats) < LEAST_BYTES or not is_settled:
        return fingerprint_files(files)
    identity = [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
    name = f"weights/{fingerprint([str(path.resolve()) for path in files], identity)}"
    with suppress(OSError, RuntimeError, ValueError):  # It is new, or the user has no cache.
        if len(kept := (make_user_cache() / name).read_text("ascii")) == HASH_LENGTH:
            return kept
    hashed = fingerprint_files(files)
    with suppress(OSError, RuntimeError):
        (path := make_user_cache() / name).parent.mkdir(exist_ok=True)
        path.write_text(hashed, "ascii")
    return hashed
