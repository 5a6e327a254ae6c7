"""Inspect AI evaluation logs, whose samples are transcripts wrapped in a great deal else."""

from typing import Any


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
