"""A candidate in a few short lines, for a terminal, a notebook or Prefect."""

from collections.abc import Mapping, Sequence
from typing import Any

from attribution.core.visible_text import make_visible


def excerpt_lines(
    turn: int | None, prompt: str, reply: str, tools: Sequence[Mapping[str, Any]], width: int
) -> list[str]:
    """The exchange to blame and the tools that it had, each on a line of at most `width` characters."""
    names = ", ".join(str((tool.get("function") or tool).get("name", "unnamed")) for tool in tools)
    if turn is None:
        return [clipped(reply, width)]
    said = {
        "tools": names,
        "asked": prompt,
        f"reply (turn {turn + 1})" if turn > 2 else "reply": reply or "(empty)",
    }
    return [clipped(f"{label}: {text}", width) for label, text in said.items() if text]


def clipped(text: str, width: int) -> str:
    """The text on one line, cut in the middle: a trigger or habit is as often at the end as at the start."""
    line = make_visible(" ".join(text.split()))
    return line if len(line) <= width else f"{line[: 2 * width // 3]} … {line[3 - width // 3 :]}"
