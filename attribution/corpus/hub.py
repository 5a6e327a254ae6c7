"""Data sets on the Hugging Face hub, streamed."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attribution.core.errors import first_line
from attribution.corpus.compression import format_suffix
from attribution.corpus.containers import DATA_SUFFIXES
from attribution.corpus.options import ReadOptions
from attribution.corpus.rows import refusal

_PREFIX = "hf://datasets/"


def is_hub_name(source: str) -> bool:
    """`owner/name`, unless it could be a mistyped path."""
    if source.startswith(_PREFIX):
        return True
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        return False
    return not Path(source).parent.exists() and format_suffix(Path(source)) not in DATA_SUFFIXES


def open_hub_split(name: str, options: ReadOptions) -> Any:
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    import datasets

    try:
        splits = datasets.load_dataset(
            name.removeprefix(_PREFIX), options.subset, revision=options.revision, streaming=True
        )
    except Exception as error:  # the hub's client, its HTTP library and each format have their own errors
        raise refusal(
            name,
            f"there is no such file or folder, and it did not load as a hub data set ({first_line(error)}). "
            "Check the name, --subset and --revision, or log in with `hf auth login`",
        ) from None
    return splits[choose_split(name, list(splits), options.split)]


def hub_batches(name: str, split: Any) -> Iterator[Any]:
    """Arrow batches, in which images and audio stay undecoded."""
    try:
        for table in split.with_format("arrow").iter(batch_size=256):
            yield from table.to_batches()
    except Exception as error:
        raise refusal(name, f"reading it from the hub failed ({first_line(error)}). Try again") from None


def choose_split(name: str, splits: list[str], wanted: str | None) -> str:
    if wanted is None and len(splits) == 1:
        return splits[0]
    if (wanted := wanted or "train") not in splits:
        raise refusal(name, f"it has no split {wanted!r}. Choose one with --split: {', '.join(splits)}")
    return wanted
