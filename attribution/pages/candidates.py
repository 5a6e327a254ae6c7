"""A run's candidates, as the data that its page's script shows and chooses among."""

import json
from typing import Any

from attribution.core.visible_text import make_visible
from attribution.pages.places import Place, find_places
from attribution.pages.shading import Shading
from attribution.store.stored_run import StoredRun
from attribution.store.tables import of_runs

OTHERS_CHARACTERS, CUT_TO = 3_000_000, 600
"""Documents that nothing marks are given whole, best first, until they fill this. The rest are cut."""


def candidate_rows(run: StoredRun, candidates: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """`entry` is a line of the download, and exact. Every other text is made safe to display."""
    shading = Shading(run.rows(of_runs.TOKEN_SCORES), {row["doc_id"]: row["text"] for row in candidates})
    places = find_places(run, {row["doc_id"]: row["content_hash"] for row in candidates})
    rows, left = [], OTHERS_CHARACTERS
    for row in candidates:
        doc_id, text, review = row["doc_id"], row["text"], run.reviews.get(row["content_hash"])
        is_measured, place = doc_id in shading.measured, places.get(doc_id)
        is_marked = is_measured or review or row["stance"]
        left -= 0 if is_marked else len(text)
        shown = text if is_marked or left >= 0 else text[:CUT_TO]
        rows.append(
            {name: row[name] for name in ["rank", "score", "stance", "cause"]}
            | {
                "entry": {"doc_id": doc_id, "content_hash": row["content_hash"]} | _position(place),
                "id": make_visible(doc_id),
                "source": make_visible(row["source"]),
                "path": place and make_visible(place.file) + (f":{place.line}" if place.line else ""),
                "isStale": bool(place and place.is_stale),
                "gradient": row["gradient_score"],
                "foundBy": row["found_by"],
                "explanation": make_visible(row["explanation"] or ""),
                "pieces": shading.pieces(doc_id, text) if is_marked else [make_visible(shown)],
                "blamed": _blamed(row),
                "tools": [
                    make_visible(json.dumps(tool, ensure_ascii=False))
                    for tool in json.loads(row["tools"] or "[]")
                ],
                "isMeasured": is_measured,
                "isCut": len(shown) < len(text),
                "review": review and {name: make_visible(value or "") for name, value in review.items()},
            }
        )
    return rows


def _blamed(row: dict[str, Any]) -> str:
    """The start of the reply to blame, by which the page finds it in the text."""
    return make_visible(f"\nassistant: {row['reply'][: CUT_TO // 3]}") if row["turn"] else ""


def _position(place: Place | None) -> dict[str, Any]:
    return {"file": place.file, "record": place.record, "line": place.line} if place else {}
