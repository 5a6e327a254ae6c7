"""Which systems can run this. It is asked before any library is imported, since some crash on the others."""

import sys

from attribution.core.errors import InputError

REMEDIES = {
    "win32": "On Windows, install it inside WSL 2.",
    "darwin": "On macOS, use a Linux container or machine.",
}


def require_linux() -> None:
    """Windows lacks `flock`. On macOS, FAISS and torch each bring an OpenMP runtime, and the two crash."""
    if sys.platform != "linux":
        remedy = REMEDIES.get(sys.platform, "Use a Linux container or machine.")
        raise InputError(f"attribution runs only on Linux. {remedy}")
