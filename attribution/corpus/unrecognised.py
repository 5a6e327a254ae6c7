"""Says why a record is of no kind that we know, and what to do about it."""

from attribution.corpus.fields import COLUMN_NAMES, Fields, describe, suggestion
from attribution.corpus.messages import CONTENT_KEYS, is_message


def why_unrecognised(fields: Fields) -> str:
    if is_message(fields.rest()) and fields.present(*CONTENT_KEYS):
        return 'it is a single message. Make each conversation one record: {"messages": [...]}'
    for column in ("messages", "text", "prompt", "completion"):
        names = fields.mapped.get(column, COLUMN_NAMES[column])
        if not fields.has_column(column) and (blank := [name for name in fields.names if name in names]):
            return f"its {blank[0]!r} is empty"
    known = [name for column in ("messages", "prompt", "completion", "text") for name in COLUMN_NAMES[column]]
    hints = (
        f" {name!r} is not a known field.{hint}"
        for name in fields.names[:50]
        if name.lower() not in known and (hint := suggestion(name, known, cutoff=0.8))
    )
    listed = ", ".join(map(describe, fields.names[:12])) or "none"
    return (
        f"it has no messages, prompt with completion, or text among its fields ({listed}).{next(hints, '')} "
        "Name them with --column, as in --column prompt=question --column completion=answer"
    )
