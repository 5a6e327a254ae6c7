"""What a new build holds: its changes from the last, and whatever the user should know about it."""

import re
from pathlib import Path

from attribution.core.errors import InputError
from attribution.indexing.missing_documents import HOW_TO_SHRINK
from attribution.models.models import Models
from attribution.store import database
from attribution.store.database import parquet
from attribution.store.manifest import IndexSettings
from attribution.store.whitenings import StoredWhitening
from attribution.trainers.lookup import tokens_per_epoch

NO_BASE = (
    "No base is known, so gradients are taken at the model as it is, which ranks much worse. "
    "Mend that with `attribution index --base MODEL`, naming the checkpoint that training started from."
)
NO_TEMPLATE = (
    "The tokenizer has no chat template, so a completion follows its prompt directly and a conversation's "
    "turns are joined by line breaks. If training did otherwise, give --chat-template its Jinja file, or a "
    "format such as 'Q: {prompt}\\nA: {response}'."
)
MISCOUNT = (
    "The trainer counted about {:,.0f} tokens an epoch, and this corpus has {:,} as it is read here. "
    "Check that it is just what was trained on, and compare `attribution preview` with the training script."
)
MISSING = "Documents that the model was trained on, since removed or edited, which no trace can find: {:,}."
COUNT_TOLERANCE = 0.05
"""The relative tolerance on the trainer's token count, which is read part of the way through an epoch."""
NARROW = 1024
TALLIES = {
    "count(*) - count(DISTINCT content_hash)": "Exact repeats, all kept (documents.copies): {:,}.",
    "count_if(trained_tokens = 0)": "Documents with no trained token, which taught nothing: {:,}.",
    "count_if(cut_tokens > 0)": "Documents cut at the maximum length (documents.cut_tokens): {:,}.",
    "count_if(NOT trained_on)": (
        "Documents that the model was not trained on, never accused (documents.trained_on): {:,}. "
        "If it was trained on them all, pass --trained-where true."
    ),
    "sum(images)": "Images and other parts that are not text, left out (documents.images): {:,}.",
    "count_if(tokens > $context)": "Documents longer than the model's context, read in windows: {:,}.",
}


def refuse_emptied_files(now: Path, settings: IndexSettings, before: Path, earlier: IndexSettings) -> None:
    """Refuses a build in which a file still exists but has no documents left: probably a failed export."""
    if settings.reading != earlier.reading or not set(earlier.corpora) <= set(settings.corpora):
        return
    with database.cursor() as connection:
        lost = f"SELECT file FROM {parquet(before)} EXCEPT SELECT file FROM {parquet(now)} ORDER BY file"
        for (file,) in connection.sql(lost).fetchall():
            if file in settings.corpora or Path(file).exists():
                raise InputError(
                    f"{file} held documents in the last build, and holds none now. "
                    f"Restore it. {HOW_TO_SHRINK}"
                )


def count_changes(folder: Path, previous: Path | None) -> dict[str, int]:
    now = parquet(folder / "documents.parquet")
    before = parquet(previous) if previous else f"(FROM {now} LIMIT 0)"
    with database.connect(folder / "spill") as connection:
        result = connection.sql(
            f"""SELECT count(now.doc_id) AS documents, count_if(before.doc_id IS NULL) AS added,
                count(*) FILTER (now.content_hash != before.content_hash) AS changed,
                count_if(now.doc_id IS NULL) AS removed,
                (SELECT count(*) FROM {parquet(folder / "skipped.parquet")}) AS skipped
            FROM {now} now FULL JOIN {before} before ON now.doc_id = before.doc_id"""
        )
        return dict(zip(result.columns, result.fetchall()[0], strict=True))


def token_count_notices(documents: Path, model: Path) -> list[str]:
    """A notice if our token count differs from the trainer's: a check of template, length and corpus."""
    if not (counted := tokens_per_epoch(model)):
        return []
    with database.cursor() as connection:
        seen = f"""SELECT coalesce(sum(tokens), 0) FROM {parquet(documents)}
            WHERE trained_on AND trained_tokens > 0"""
        [(ours,)] = connection.sql(seen).fetchall()
    return [MISCOUNT.format(counted, ours)] if abs(ours - counted) > COUNT_TOLERANCE * counted else []


def gather_notices(
    folder: Path, models: Models, whitening: StoredWhitening, skipped: int, width: int
) -> list[str]:
    with database.connect(folder / "spill") as connection:
        conversations = "count_if(content->>'$[0].body.kind' IN ('chat', 'completion'))"
        sql = f"SELECT {conversations}, {', '.join(TALLIES)} FROM {parquet(folder / 'documents.parquet')}"
        has_conversations, *tallies = connection.execute(
            sql, {"context": models.stage.tuned.context}
        ).fetchall()[0]
    notices = [
        message.format(count) for message, count in zip(TALLIES.values(), tallies, strict=True) if count
    ]
    if skipped:
        notices.append(f"Bad records skipped (the table `skipped` lists them): {skipped:,}.")
    if width < NARROW:
        notices.append(f"Sketches under {NARROW:,} bytes are mostly noise. Give a larger --sketch-width.")
    if has_conversations and not models.encoder.renderer.template:
        notices.append(NO_TEMPLATE)
    if untracked := sorted({re.sub(r"^\d+\.", "", name) for name in whitening.untracked.read_text().split()}):
        notices.append(
            f"Weights that get no gradient or cannot be tracked, left out: {', '.join(untracked)}."
        )
    return notices if models.stage.base else [*notices, NO_BASE]
