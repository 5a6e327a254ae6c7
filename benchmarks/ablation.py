"""What explanations add to a search without sketches: `python -m benchmarks.ablation DATA HOMES CASE...`.

Each case is mixed into short public exchanges, so that a shortlist of 2% can hold its planted documents.
"""

import argparse
from collections import Counter
from pathlib import Path

import attribution
from benchmarks.cases import SavedCase, r_precision
from benchmarks.public_text import short_exchanges, write

SHORTLIST_SHARE = 0.02


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("homes", type=Path)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--behaviours", nargs="+", default=["*"])
    arguments = parser.parse_args()
    filler = write(arguments.homes / "filler.jsonl", short_exchanges(arguments.data, 200))
    for case in (SavedCase(folder, arguments.homes) for folder in arguments.cases):
        size = int(
            SHORTLIST_SHARE
            * attribution.index([case.folder / "corpus.jsonl", filler], **case.options).documents
        )
        for question in (it for name in arguments.behaviours for it in case.questions(f"{name}-1-bare.yaml")):
            for explain in (True, False):
                run = attribution.trace(
                    question.report,
                    home=case.home,
                    cache=case.cache,
                    shortlist=size,
                    top=10**6,
                    explain=explain,
                )
                ranked, planted = [candidate.doc_id for candidate in run.candidates], question.planted
                found_by = Counter(k for it in run.candidates if it.doc_id in planted for k in it.found_by)
                print(
                    f"{question.name}, {explain=}: shortlist {size}, grown to {len(ranked)}, "
                    f"recall {len(planted & set(ranked)) / len(planted):.2f}, "
                    f"R-precision {r_precision(ranked, planted):.2f}, "
                    f"found by {dict(found_by)}, "
                    f"themes {[theme.word for theme in run.themes]}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
