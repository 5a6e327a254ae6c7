"""A user's script, written against release 00b4d17. It must run unchanged under that and every later one."""

import json
import sys
from pathlib import Path

import attribution

KEPT_TABLES = ["documents", "runs", "candidates", "causes", "reviews"]


def use(case, folder):
    """Fills `folder/home` with sketches, a run and a review. Returns what it stored."""
    home, options = folder / "home", {"model": case["model"], "embedder": case["embedder"]}
    assert attribution.preview(case["corpus"], limit=1, home=home).documents[0].doc_id
    build = attribution.index(case["corpus"], home=home, sketch=True, sketch_width=1024, **options)
    assert build.sketched and build.embedded
    assert attribution.check(case["report"], home=home).verdict == "learned in this stage"
    run = attribution.trace(case["report"], home=home, top=10, shortlist=100, explain=False)
    assert run.build_id == build.build_id and [c.rank for c in run.candidates] == list(range(1, 11))
    accused = run.causes[0].doc_ids[0]
    attribution.review(accused, "confirm", reviewer="script", run=run.run_id, note="Planted.", home=home)
    assert attribution.agreement(home=home)[0].reviews == 1
    cleaning = attribution.clean(run.run_id, output=folder / "cleaned", home=home)
    listed = "select table_name, list(column_name) as names from information_schema.columns group by all"
    columns = {row["table_name"]: row["names"] for row in attribution.sql(listed, home=home)}
    return {
        "code": attribution.__file__,
        "run_id": run.run_id,
        "scores": {candidate.doc_id: candidate.gradient_score for candidate in run.candidates},
        "removed": cleaning.removed,
        "columns": columns,
        "rows": {table: rows_of(table, columns[table], home) for table in KEPT_TABLES},
    }


def rows_of(table, columns, home):
    chosen = ", ".join(f'"{column}"' for column in columns)
    rows = attribution.sql(f"select {chosen} from {table}", home=home)
    return sorted(json.dumps(row, default=str) for row in rows)


if __name__ == "__main__":
    print(json.dumps(use(json.loads(sys.argv[1]), Path.cwd())))
