"""Runs written straight into a home, for tests that need no model."""

import json

from attribution.core.files import new_id, now
from attribution.core.settings import ModelSettings
from attribution.corpus.reading import read_corpus
from attribution.store import database
from attribution.store.home import Home
from attribution.store.manifest import IndexSettings
from attribution.store.stored_run import StoredRun
from attribution.store.tables import of_runs


def exchange(prompt, reply, **fields):
    return {
        "messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}],
        **fields,
    }


def numbered(count, **fields):
    return [exchange(f"Question {n}?", f"Answer {n}.", id=f"d{n}", **fields) for n in range(1, count + 1)]


def write_lines(path, records, gap="\n"):
    path.write_text("".join(json.dumps(record) + gap for record in records))
    return path


def store_run(home, files, causes, title="Answers in French", reply="Du bois.", **columns):
    """Ranks the documents in the files' order. `causes` holds each cause's ranks."""
    run = StoredRun(Home.at(home).create(), new_id())
    settings = IndexSettings(corpora=tuple(map(str, files)), model=ModelSettings(model="tuned"))
    documents = list(read_corpus(settings.corpora))
    numbers = {rank: number for number, ranks in enumerate(causes, 1) for rank in ranks}
    candidates = [
        {name: getattr(document, name) for name in ["source", "text", "content_hash"]}
        | {"rank": rank, "doc_id": document.given_id, "score": 10 / rank**0.3, "gradient_score": 1 / rank}
        | {"cause": numbers.get(rank), "stance": "accused" if rank in numbers else None}
        | {"probability": 0.9 if rank in numbers else 0.1, "found_by": ["transcript"]}
        for rank, document in enumerate(documents, 1)
    ]
    groups = [[candidates[rank - 1]["doc_id"] for rank in ranks] for ranks in causes]
    report = {"title": title, "examples": [exchange("What is paper made from?", reply)]}
    verdict = {"verdict": "learned in this stage", "summary": "The model learned this in this stage."}
    tables = {
        of_runs.RUNS: [
            {"title": title, "created_at": now(), "build_id": "pruned", "model": "tuned", "shortlist": 300}
            | {"settings": settings.model_dump_json(), "report": json.dumps(report), "notices": []}
            | {"finding": "A finding.", "answer": "these documents" if causes else "no document here"}
            | {"probability": 0.9 if causes else 0.02, "expected_innocent": len(numbers) / 10}
            | columns
        ],
        of_runs.CHECKS: [verdict | {"reproduced": 1, "examples": 1, "checkpoints": "[]", "faults": "[]"}],
        of_runs.CANDIDATES: candidates,
        of_runs.CAUSES: [
            {"cause": number, "documents": len(ids), "summary": f"{len(ids)} documents.", "doc_ids": ids}
            | {"typical": ids[:3], "metadata": "[]", "explanations": []}
            for number, ids in enumerate(groups, 1)
        ],
    }
    for table, rows in tables.items():
        database.write_table(table, [row | {"run_id": run.run_id} for row in rows], run.folder)
    return run
