"""Reads lists of document ids: plain text, the output of `sql`, or the download from a run's page."""

import csv
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from attribution.core.csv_cells import unmark
from attribution.core.errors import refusal
from attribution.corpus.files import TextFile

FORMS = "Give one id to a line, the page's download, or JSON or CSV with a doc_id column"


class Listed(NamedTuple):
    doc_id: str
    content_hash: str | None = None
    """Overrides `doc_id` if present, since a rebuild can give an id to another document."""


def read_ids(given: str | os.PathLike[str] | Sequence[str]) -> list[Listed]:
    origin: object = "the ids"
    if isinstance(given, str | os.PathLike):
        origin = path = Path(given).expanduser()
        if not path.is_file():
            raise refusal(path, f"there is no such file. {FORMS}")
        entries = _entries(list(TextFile(path).lines()))
    else:
        entries = list(given)
    if not entries:
        raise refusal(origin, f"no document is listed. {FORMS}")
    records = [entry if isinstance(entry, dict) else {"doc_id": entry} for entry in entries]
    for number, record in enumerate(records, 1):
        if not isinstance(record.get("doc_id"), str | int):
            raise refusal(origin, f"entry {number} has no doc_id. {FORMS}")
    return [Listed(str(it["doc_id"]), str(it.get("content_hash") or "") or None) for it in records]


def _entries(lines: list[str]) -> list[object]:
    filled = [line.strip() for line in lines if line.strip()]
    if not filled:
        return []
    with suppress(ValueError):
        if filled[0].startswith("["):
            return json.loads("".join(lines))
        if filled[0].startswith("{"):
            return [json.loads(line) for line in filled]
    for delimiter in ",\t":
        if "doc_id" in next(csv.reader(filled[:1], delimiter=delimiter)):
            csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
            rows = csv.DictReader(lines, delimiter=delimiter)
            return [row | {"doc_id": row["doc_id"] and unmark(row["doc_id"])} for row in rows]
    return list(filled)
