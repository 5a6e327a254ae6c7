"""Inspect AI evaluation logs, whose samples are transcripts wrapped in a great deal else."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attribution.corpus.limits import MAX_RECORD_CHARACTERS, TOO_LARGE, BadRecord, load_json
from attribution.corpus.rows import Row, library_errors

if sys.version_info >= (3, 14):
    from zipfile import ZipFile
else:
    from backports.zstd.zipfile import ZipFile  # Inspect compresses its archives with zstd.


def condense_sample(value: Any) -> object:
    """A sample as an ordinary chat record, without its event log. Anything else is unchanged."""
    if not isinstance(value, dict) or not {"id", "epoch", "messages", "target"} <= value.keys():
        return value
    record = {key: value[key] for key in ("id", "epoch", "messages", "scores", "metadata") if key in value}
    # Under its own name, the target would pass for the reply of a sample that failed to get one.
    record["sample_target"] = value["target"]
    for choice in _objects(value.get("output"), "choices")[:1]:
        record["stop_reason"] = choice.get("stop_reason")
    for event in _objects(value, "events"):
        if event.get("event") == "model" and event.get("tools"):
            record["tools"] = event["tools"]
            break
    attachments = value.get("attachments")
    return _resolve(record, attachments) if isinstance(attachments, dict) else record


def eval_rows(path: Path) -> Iterator[Row]:
    """The samples of a `.eval` log, which is a zip archive with a file for each."""
    remedy = "Try `inspect log convert --to json` on it"
    with library_errors(path, "cannot be read", remedy), ZipFile(path) as archive:
        # A sample that was retried is in the archive twice. Its name then means the later one.
        for name in dict.fromkeys(archive.namelist()):
            if name.startswith("samples/") and name.endswith(".json"):
                yield _sample_row(archive, name)


def _sample_row(archive: ZipFile, name: str) -> Row:
    if archive.getinfo(name).file_size > MAX_RECORD_CHARACTERS:
        return Row(problem=TOO_LARGE)
    try:
        return Row(condense_sample(load_json(archive.read(name).decode())))
    except BadRecord as error:
        return Row(problem=str(error))
    except ValueError as error:
        return Row(problem=f"{name} is not valid JSON: {error}")


def _objects(holder: object, key: str) -> list[dict[str, Any]]:
    items = holder.get(key) if isinstance(holder, dict) else None
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _resolve(value: object, attachments: dict[str, object]) -> object:
    if isinstance(value, dict):
        return {key: _resolve(item, attachments) for key, item in value.items()}
    if isinstance(value, list):
        return [_resolve(item, attachments) for item in value]
    if isinstance(value, str) and value.startswith("attachment://"):
        return attachments.get(value.removeprefix("attachment://"), value)
    return value
