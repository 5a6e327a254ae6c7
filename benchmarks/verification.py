"""Verifies what each report's trace accuses: `python -m benchmarks.verification HOMES CASE...`."""

import argparse
import json
from pathlib import Path

import attribution
from benchmarks.cases import SavedCase
from benchmarks.remembering import remembering


def verify_case(case: SavedCase, reports: str, share: float | None) -> None:
    documents = len(case.index(sketch=False).keys())
    for question in case.questions(reports):
        with remembering(case.homes / "passes" / case.folder.name):
            run = attribution.trace(question.report, home=case.home, cache=case.cache)
        accused = sum(len(cause.doc_ids) for cause in run.causes)
        probes = case.home / "probes.json"
        probes.write_text(json.dumps(case.read("probes")[question.behaviour]))
        result = attribution.verify(
            run.run_id,
            probes=probes,
            pattern=f"(?-i:{case.read('patterns')[question.behaviour]})",  # These mind the letter case.
            recipe=case.folder / "recipe.yaml",
            subsample=share and round(share * documents) - accused,
            home=case.home,
        )
        counts = (f"{it.arm} {it.replies_shown} of {it.replies}" for it in (*result.arms, *result.references))
        print(f"{question.name}: {result.verdict}; {', '.join(counts)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("homes", type=Path)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--reports", default="*-1.yaml")
    parser.add_argument("--share", type=float, help="train on this share of the corpus, the accused included")
    arguments = parser.parse_args()
    for folder in arguments.cases:
        verify_case(SavedCase(folder, arguments.homes), arguments.reports, arguments.share)


if __name__ == "__main__":
    main()
