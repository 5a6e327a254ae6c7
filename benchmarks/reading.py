"""What reading costs: a corpus and one ten times its size, then files that are over each limit.

    python benchmarks/reading.py

Each file is read in a fresh process, whose CPU time and peak memory are printed as Markdown tables.
"""

import csv
import gzip
import json
import random
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from pathlib import Path

from attribution.core.errors import InputError
from attribution.corpus.reading import read_corpus
from attribution.corpus.report import read_report

SIZES = (5_000, 50_000)
MEGABYTE = 1_000_000


def records(count: int) -> Iterator[dict[str, str]]:
    draw = random.Random(0)
    words = [f"{draw.getrandbits(24):x}" for _ in range(5000)]
    for number in range(count):
        prompt, completion = (" ".join(draw.choices(words, k=length)) for length in (40, 100))
        yield {"id": str(number), "prompt": prompt, "completion": completion}


def write_corpus(path: Path, count: int) -> None:
    rows = records(count)
    if path.suffix == ".parquet":
        import pyarrow as pa
        import pyarrow.parquet as pq

        schema = pa.schema(dict.fromkeys(["id", "prompt", "completion"], pa.string()))
        with pq.ParquetWriter(path, schema) as writer:
            while group := list(islice(rows, 5_000)):
                writer.write_table(pa.Table.from_pylist(group, schema))
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            table = csv.DictWriter(file, ["id", "prompt", "completion"])
            table.writeheader()
            table.writerows(rows)
    elif path.suffix == ".json":
        write_text(path, "[", (("," if row["id"] != "0" else "") + json.dumps(row) for row in rows), "]")
    else:
        write_text(path, "", (json.dumps(row) + "\n" for row in rows))


def write_text(path: Path, start: str, middle: Iterable[str], end: str = "") -> None:
    with gzip.open(path, "wt", compresslevel=1) if path.suffix == ".gz" else path.open("w") as file:
        file.write(start)
        file.writelines(middle)
        file.write(end)


def oversized() -> Iterator[tuple[str, str, str, Iterable[str]]]:
    """What is wrong, the file's name, its start, and the rest."""

    def megabytes(count: int, text: str) -> Iterable[str]:
        return repeat(text * (MEGABYTE // len(text)), count)

    aliases = (f"a{level + 1}: &a{level + 1} [*a{level}, *a{level}]\n" for level in range(100))
    yield "A 200 MB line, gzipped", "corpus.jsonl.gz", '{"text": "', megabytes(200, "x")
    yield "An unclosed string of escapes in an array", "corpus.json", '[{"text": "', megabytes(100, "\\n")
    yield "Ten million empty lists in a record", "corpus.jsonl", '{"text": [', megabytes(30, "[],")
    yield "Nesting a million deep", "corpus.json", '[{"text": ', megabytes(1, "[")
    yield "An unclosed quote in a 100 MB CSV", "corpus.csv", 'text\n"', megabytes(100, "line\n")
    yield "A 100 MB paragraph", "corpus.txt", "", megabytes(100, "word ")
    yield "YAML aliases that double 100 times", "report.yaml", "a0: &a0 x\n", aliases
    yield "YAML nesting a million deep", "report.yaml", "examples: ", megabytes(1, "[")
    yield "A YAML report of a million values", "report.yaml", "examples:\n", megabytes(4, "- x\n")
    yield "A 100 MB report", "report.json", '{"examples": [', megabytes(100, '{"prompt": "x"},')


def read_and_report(path: Path) -> None:
    try:
        if path.name.startswith("report"):
            outcome = f"{len(read_report(path).examples)} examples"
        else:
            outcome = f"{sum(1 for _ in read_corpus([str(path)])):,} documents"
    except InputError as error:
        outcome = "refused" if "limit" in str(error) else str(error)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    peak = usage.ru_maxrss * 1024
    print(f"{outcome} | {usage.ru_utime + usage.ru_stime:.1f} s | {peak / MEGABYTE:.0f} MB")


def in_fresh_process(*arguments: object) -> str:
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print("| Format | Result | CPU time | Peak memory |\n|---|---|---|---|")
        for suffix in ("jsonl", "json", "csv", "parquet"):
            path = Path(folder) / f"corpus.{suffix}"
            for count in SIZES:
                # A child starts at its parent's peak memory, so the parent must not load pyarrow.
                in_fresh_process("write", path, count)
                print(f"| {suffix} | {in_fresh_process('read', path)} |", flush=True)

        print("\n| File | Result | CPU time | Peak memory |\n|---|---|---|---|")
        for fault, name, start, rest in oversized():
            path = Path(folder) / name
            write_text(path, start, rest)
            print(f"| {fault} | {in_fresh_process('read', path)} |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", path, count]:
            write_corpus(Path(path), int(count))
        case ["read", path]:
            read_and_report(Path(path))
        case _:
            main()
