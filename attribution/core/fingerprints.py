"""Short, stable names for contents and settings. They detect change; they are not a defence."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import xxhash

from attribution.core.frozen import Frozen


def fingerprint(*values: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(values, sort_keys=True).encode())


def fingerprint_files(paths: Iterable[Path]) -> str:
    digest = xxhash.xxh3_64()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


class Fingerprints(Frozen):
    weights: str
    """The tuned and base checkpoints."""
    encoder: str
    """The vocabulary, the chat template and the loss mask's settings."""
    embedder: str
