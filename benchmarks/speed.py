"""Whole processes, side by side: `python -m benchmarks.speed FOLDER CASE REPORT...`.

Each report is traced bare, and then with its highlights.
"""

import argparse
import shutil
from pathlib import Path

from attribution.models.interpolation import TUNED
from attribution.store.build import Build
from attribution.store.home import Home
from benchmarks.cases import SavedCase
from benchmarks.measuring import Measured, run
from benchmarks.peer import Bergson, write_model, write_rows


def time_bergson(case: SavedCase, peer: Bergson, precision: str) -> str:
    """Its build of the tokens in the case's home."""
    build, models, folder = Build.current(Home.at(case.home)), case.models(), case.homes / "bergson"
    documents = build.documents(build.keys().to_pylist())
    rows = [row for document in documents for row in models.encoder.encode(document.parts)]
    model = write_model(models.stage, models.encoder.tokenizer, TUNED, folder / "model")
    options = max(1024, *map(len, rows)), "--precision", precision
    seconds = peer.build(model, write_rows(rows, folder / "rows.jsonl"), folder / "index", *options)
    size = (folder / "index" / "gradients.bin").stat().st_size // len(rows)
    return f"{seconds:.2f} s, {size:,} bytes a document"


def bytes_a_document(home: Path) -> int:
    folders = "sketches", "embeddings", "builds"
    size = sum(path.stat().st_size for name in folders for path in (home / name).rglob("*"))
    return size // Build.current(Home.at(home)).manifest.counts.documents


def first_trace(home: Path, report: Path, *flags: object, checkout: Path | None = None) -> Measured:
    """In a copy of the home, which `second_trace` then uses."""
    shutil.rmtree(copy := home.with_suffix(".traced"), ignore_errors=True)
    shutil.copytree(home, copy)
    return run("trace", report, *flags, "--home", copy, checkout=checkout)


def second_trace(home: Path, report: Path) -> Measured:
    return run("trace", report, "--home", home.with_suffix(".traced"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("case", type=Path)
    parser.add_argument("reports", nargs="+", help="such as language-1")
    parser.add_argument("--bergson", type=Path, metavar="VENV")
    parser.add_argument("--bergson-precision", default="bf16", help="its quickest on this processor")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="another version, timed in turn")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True)
    case, other = SavedCase(arguments.case, arguments.folder), arguments.against
    home, other_home = case.home, arguments.folder / "other"

    def show(job: str, result: object) -> None:
        print(f"{job}: {result}", flush=True)

    index = ["index", case.folder / "corpus.jsonl", "--model", case.folder / "model", "--sketch", "--home"]
    show("index --sketch", run(*index, home))
    show("  bytes a document", bytes_a_document(home))
    if other:
        show("  the other version", run(*index, other_home, checkout=other))
    if arguments.bergson:
        show("  bergson", time_bergson(case, Bergson(arguments.bergson), arguments.bergson_precision))
    for name in arguments.reports:
        bare, highlighted = (case.folder / "reports" / f"{name}{kind}.yaml" for kind in ("-bare", ""))
        show(
            f"{name}, no replay or explanations",
            first_trace(home, bare, "--no-explain", "--replay-tokens", 0),
        )
        if other:
            show("  the other version", first_trace(other_home, bare, "--no-explain", checkout=other))
        show(f"{name}, whole", first_trace(home, bare))
        show("  again, with highlights", second_trace(home, highlighted))
        if other:
            show("  the other version's first", first_trace(other_home, bare, checkout=other))
    for command in (["--help"], ["sql", "select count(*) from documents", "--home", home]):
        show(command[0], f"{min(run(*command).seconds for _ in range(3)):.2f} s")


if __name__ == "__main__":
    main()
