"""Traces every report of some planted cases: `python -m benchmarks.ranking HOMES CASE...`.

A case is a folder with corpus.jsonl, model/, reports/NAME-N[-bare].yaml and truth.json.
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

import attribution
from attribution.corpus.document import turns_to_text
from attribution.corpus.report import Report, read_report
from attribution.instruments import Instruments
from attribution.retrieval.search import TextSearch
from attribution.store.build import Build
from attribution.store.home import Home
from attribution.tracing.results import Run
from attribution.tracing.text_queries import transcript_vectors

Figures = dict[str, float]


def index_case(case: Path, home: Path, sketch: bool) -> None:
    described = json.loads((case / "case.json").read_text()) if (case / "case.json").exists() else {}
    attribution.index(
        case / "corpus.jsonl", model=case / "model", base=described.get("base"), sketch=sketch, home=home
    )


def r_precision(ranked: list[str], planted: set[str]) -> float:
    return len(set(ranked[: len(planted)]) & planted) / len(planted)


def bm25(texts: list[str], query: str, k1: float = 1.5, b: float = 0.75) -> np.ndarray:
    words = CountVectorizer(token_pattern=r"\w+")
    counts = words.fit_transform(texts).toarray()
    holders, lengths = (counts > 0).sum(0), counts.sum(1, keepdims=True)
    rarity = np.log(1 + (len(texts) - holders + 0.5) / (holders + 0.5))
    saturated = counts * (k1 + 1) / (counts + k1 * (1 - b + b * lengths / lengths.mean()))
    return saturated * rarity @ words.transform([query]).toarray()[0]


def baselines(home: Path, report: Report) -> Iterator[tuple[str, list[str]]]:
    build = Build.current(Home.at(home))
    ids, keys, texts = map(
        list, zip(*build.select("SELECT doc_id, content_hash, text FROM documents"), strict=True)
    )
    vectors = transcript_vectors(report.examples, Instruments.for_build(build.manifest).embedder)
    scores = {
        "BM25": bm25(texts, "\n".join(turns_to_text(example.body.turns) for example in report.examples)),
        "embeddings": TextSearch(build).best_passages(vectors.mean(0), keys)[0],
    }
    for name, values in scores.items():
        yield name, [ids[row] for row in np.argsort(-values)]


def measure(run: Run, home: Path, report: Report, planted: set[str], word: str | None) -> Figures:
    rows = attribution.sql("FROM candidates WHERE run_id = ? ORDER BY rank", [run.run_id], home=home)
    rankings = {
        "R-precision": [row["doc_id"] for row in rows],
        "gradients": [row["doc_id"] for row in sorted(rows, key=lambda row: -row["gradient_score"])],
        **dict(baselines(home, report)),
    }
    accused = {doc_id for cause in run.causes for doc_id in cause.doc_ids}
    figures = {name: r_precision(ranked, planted) for name, ranked in rankings.items()}
    figures |= {
        "shortlist": len(rows),
        "named a cause": bool(accused),
        "planted accused": len(accused & planted) / len(planted),
    }
    if accused:
        figures["accused planted"] = len(accused & planted) / len(accused)
    if run.explanations:
        found = {row["doc_id"] for row in rows if "explanation" in row["found_by"]}
        figures["found by explanations"] = len(found & planted) / len(planted)
    if run.explanations and word:
        figures[f"say {word}"] = np.mean([word in explanation.text for explanation in run.explanations])
        figures["say it before the reply"] = any(word in e.text for e in run.explanations if not e.in_reply)
    return figures


def trace_case(case: Path, home: Path, arguments: argparse.Namespace) -> Iterator[tuple[str, str, Figures]]:
    truth = json.loads((case / "truth.json").read_text())
    for path in sorted((case / "reports").glob(arguments.reports)):
        behaviour = re.sub(r"-\d+(-bare)?$", "", path.stem)
        planted, report = set(truth[behaviour]["planted"]), read_report(path)
        run = attribution.trace(report, home=home, explain=arguments.explain)
        figures = measure(run, home, report, planted, arguments.word)
        if arguments.absent:
            without = f"doc_id NOT IN {tuple(sorted(planted))}"
            figures["accuses without them"] = bool(
                attribution.trace(report, home=home, where=without, explain=False).causes
            )
        print(
            json.dumps(
                {"report": f"{case.name}/{path.stem}", **{k: round(float(v), 3) for k, v in figures.items()}}
            ),
            flush=True,
        )
        yield "bare" if path.stem.endswith("-bare") else "annotated", behaviour, figures


def mean_figures(rows: list[Figures]) -> Figures:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("homes", type=Path, help="a folder for one home a case")
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--sketch", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--explain", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--absent", action="store_true", help="also trace with the planted documents hidden")
    parser.add_argument("--word", help="count the explanations that say this")
    parser.add_argument("--reports", default="*.yaml")
    arguments = parser.parse_args()
    results: dict[str, dict[str, list[Figures]]] = defaultdict(lambda: defaultdict(list))
    for case in arguments.cases:
        index_case(case, arguments.homes / case.name, arguments.sketch)
        for kind, behaviour, figures in trace_case(case, arguments.homes / case.name, arguments):
            results[kind][behaviour].append(figures)
    for kind, behaviours in results.items():
        means = {behaviour: mean_figures(rows) for behaviour, rows in behaviours.items()}
        for name, figures in (means | {"mean": mean_figures(list(means.values()))}).items():
            print(f"{kind} {name}:", ", ".join(f"{figure} {value:.2f}" for figure, value in figures.items()))


if __name__ == "__main__":
    main()
