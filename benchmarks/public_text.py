"""The public text that benchmarks draw on."""

import json
from collections.abc import Iterable
from pathlib import Path

from benchmarks.planted.material import Record, chat


def read(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def write(path: Path, records: Iterable[Record]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")
    return path


def short_exchanges(data: Path, characters: int) -> list[Record]:
    rows = [row for row in read(data / "dolly.jsonl") if not row["context"]]
    return [
        chat(row["prompt"], row["response"])
        for row in rows
        if len(row["prompt"] + row["response"]) < characters
    ]
