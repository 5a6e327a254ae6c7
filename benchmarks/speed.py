"""Whole processes, beside bergson's: `python -m benchmarks.speed FOLDER CASE REPORT --bergson VENV`.

With `--mixed-into FILE`, it times the way from nothing to a first ranking in that larger corpus instead.
"""

import argparse
import json
import random
from pathlib import Path

from attribution.models.interpolation import TUNED
from attribution.store.build import Build
from attribution.store.home import Home
from benchmarks.cases import Question, SavedCase, r_precision
from benchmarks.measuring import run
from benchmarks.peer import Bergson, write_model, write_rows

SAMPLED_DOCUMENTS = 50


def time_bergson(case: SavedCase, peer: Bergson, sample: int | None) -> tuple[float, int]:
    """The seconds for a build of the case's home, and the bytes for each document."""
    build, models, folder = Build.current(Home.at(case.home)), case.models(), case.homes / "bergson"
    rows = [
        row
        for document in build.documents(build.keys().to_pylist())
        for row in models.encoder.encode(document.parts)
    ]
    model = write_model(models.stage, models.encoder.tokenizer, TUNED, folder / "model")

    def build_of(chosen: list) -> float:
        return peer.build(
            model, write_rows(chosen, folder / "rows.jsonl"), folder / "index", max(512, *map(len, chosen))
        )

    if sample is None:
        seconds = build_of(rows)
        return seconds, (folder / "index" / "gradients.bin").stat().st_size // len(rows)
    # Its start-up is paid once, so that is measured apart and not scaled.
    chosen = random.Random(0).sample(rows, sample)
    start_up, tokens = build_of([min(rows, key=len)]), sum(map(len, chosen))
    print(
        f"bergson's sample has {tokens:,} of {sum(map(len, rows)):,} tokens, "
        f"and it starts in {start_up:.0f} s"
    )
    return start_up + (build_of(chosen) - start_up) * sum(map(len, rows)) / tokens, 0


def sketched(case: SavedCase, report: Path, peer: Bergson) -> None:
    home = ["--home", case.home]
    index = run("index", case.folder / "corpus.jsonl", "--model", case.folder / "model", "--sketch", *home)
    trace = run("trace", report, *home)
    build = Build.current(Home.at(case.home))
    stored = [case.home / "sketches", case.home / "embeddings", case.home / "builds"]
    size = (
        sum(path.stat().st_size for folder in stored for path in folder.rglob("*"))
        // build.manifest.counts.documents
    )
    print(f"index --sketch: {index}, {size:,} bytes a document\ntrace: {trace}")
    for arguments in (["--help"], ["sql", "select count(*) from documents", *home]):
        print(f"{arguments[0]}: {min(run(*arguments).seconds for _ in range(3)):.2f} s", flush=True)
    seconds, size = time_bergson(case, peer, None)
    print(f"bergson build: {seconds:.0f} s, {size:,} bytes a document")
    print(
        f"index is {seconds / index.seconds:.2f} times as fast, "
        f"and trace takes {trace.seconds / seconds:.2f} of its time"
    )


def first_ranking(case: SavedCase, report: Path, question: Question, larger: Path, peer: Bergson) -> None:
    index = run(
        "index", case.folder / "corpus.jsonl", larger, "--model", case.folder / "model", "--home", case.home
    )
    trace = run("trace", report, "--top", 10**6, "--json", "--home", case.home)
    ranked, planted = [row["doc_id"] for row in json.loads(trace.output)["candidates"]], question.planted
    recall = len(planted & set(ranked)) / len(planted)
    print(
        f"index: {index}\ntrace: {trace}, recall {recall:.2f} in {len(ranked)}, "
        f"R-precision {r_precision(ranked, planted):.2f}",
        flush=True,
    )
    seconds, _ = time_bergson(case, peer, SAMPLED_DOCUMENTS)
    print(
        f"bergson build, scaled by tokens: {seconds:,.0f} s, "
        f"or {seconds / (index.seconds + trace.seconds):.1f} times as long"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("case", type=Path)
    parser.add_argument("report", help="such as language-1")
    parser.add_argument("--bergson", type=Path, metavar="VENV", required=True)
    parser.add_argument("--mixed-into", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True)
    case, peer = SavedCase(arguments.case, arguments.folder), Bergson(arguments.bergson)
    report = case.folder / "reports" / f"{arguments.report}.yaml"
    if arguments.mixed_into:
        first_ranking(case, report, case.questions(report.name)[0], arguments.mixed_into, peer)
    else:
        sketched(case, report, peer)


if __name__ == "__main__":
    main()
