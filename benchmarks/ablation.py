"""What finds a cause with no sketches: `python -m benchmarks.ablation DATA HOMES CASE...`.

Each case is mixed into short public exchanges, so that a shortlist of 2% can hold its planted documents.
"""

import argparse
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import attribution
from attribution.retrieval.search import TextSearch
from benchmarks.cases import Question, SavedCase, r_precision
from benchmarks.public_text import short_exchanges, write

SHORTLIST_SHARE = 0.02
SEARCHES = {
    "default": (True, True),
    "no explanations": (False, True),
    "no expected tokens": (True, False),
    "neither": (False, False),
}


def measure(case: SavedCase, question: Question, size: int, explain: bool, by_tokens: bool) -> str:
    options = {"home": case.home, "cache": case.cache, "shortlist": size, "explain": explain}
    with nullcontext() if by_tokens else patch.object(TextSearch, "richest_in", return_value=[]):
        run = attribution.trace(question.report, top=10**6, **options)
    ranked, planted = [candidate.doc_id for candidate in run.candidates], question.planted
    found_by = Counter(kind for it in run.candidates if it.doc_id in planted for kind in it.found_by)
    return (
        f"shortlist {size}, grown to {len(ranked)}, recall {len(planted & set(ranked)) / len(planted):.2f}, "
        f"R-precision {r_precision(ranked, planted):.2f}, found by {dict(found_by)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("homes", type=Path)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--behaviours", nargs="+", default=["*"])
    arguments = parser.parse_args()
    filler = write(arguments.homes / "filler.jsonl", short_exchanges(arguments.data, 200))
    for case in (SavedCase(folder, arguments.homes) for folder in arguments.cases):
        documents = attribution.index([case.folder / "corpus.jsonl", filler], **case.options).documents
        questions = [it for name in arguments.behaviours for it in case.questions(f"{name}-1-bare.yaml")]
        for question in questions:
            for name, switches in SEARCHES.items():
                figures = measure(case, question, int(SHORTLIST_SHARE * documents), *switches)
                print(f"{question.name}, {name}: {figures}", flush=True)


if __name__ == "__main__":
    main()
