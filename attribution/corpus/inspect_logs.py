"""Inspect AI evaluation logs, whose samples are transcripts wrapped in a great deal else."""

import json
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attribution.core.errors import first_line
from attribution.corpus.limits import MAX_RECORD_CHARACTERS, TOO_LARGE, BadRecord, check_json
from attribution.corpus.rows import Row, refusal

_ZIP_ZSTANDARD = 93  # which Python's zipfile reads only from 3.14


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
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was retried is in the archive twice, and the later one counts.
            for name, member in {member.filename: member for member in archive.infolist()}.items():
                if name.startswith("samples/") and name.endswith(".json"):
                    yield _sample_row(path, archive, member)
    except (OSError, zipfile.BadZipFile, zlib.error, NotImplementedError, struct.error) as error:
        reason = f"cannot be read ({first_line(error)}). Try `inspect log convert --to json` on it"
        raise refusal(str(path), reason) from None


def _sample_row(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Row:
    if member.file_size > MAX_RECORD_CHARACTERS:
        return Row(problem=TOO_LARGE)
    data = _unzstd(path, member) if member.compress_type == _ZIP_ZSTANDARD else archive.read(member)
    try:
        text = data.decode()
        check_json(text)
        return Row(condense_sample(json.loads(text)))
    except BadRecord as error:
        return Row(problem=str(error))
    except ValueError as error:
        return Row(problem=f"{member.filename} is not valid JSON: {first_line(error)}")


def _unzstd(path: Path, member: zipfile.ZipInfo) -> bytes:
    import pyarrow as pa

    with path.open("rb") as file:
        file.seek(member.header_offset)
        name_length, extra_length = struct.unpack("<26xHH", file.read(30))
        file.seek(name_length + extra_length, 1)
        return pa.decompress(file.read(member.compress_size), member.file_size, "zstd", asbytes=True)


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
