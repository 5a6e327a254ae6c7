"""The prefixes by which some embedders tell a query from a passage."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from attribution.checkpoints.weights import CONFIG, read_json

PROMPTS_FILE = "config_sentence_transformers.json"
QUERY_NAMES = ("query", "search_query", "retrieval.query")
PASSAGE_NAMES = ("document", "passage", "corpus", "search_document", "retrieval.passage")


class Prompts(NamedTuple):
    """The query and passage prefixes. None means the model's default prompt, which few models have."""

    query: str | None = None
    passage: str | None = None


BY_NAME = {
    r"\be5\b.*\binstruct\b": Prompts("Instruct: Find passages like this one\nQuery: "),
    r"\be5\b": Prompts("query: ", "passage: "),
    r"\bnomic-embed-text\b": Prompts("search_query: ", "search_document: "),
    r"\bbge-(small|base|large)-en\b": Prompts("Represent this sentence for searching relevant passages: "),
}
"""Models that were trained with prefixes, and give them only in their cards."""


def find_prompts(folder: Path) -> Prompts:
    saved = _read(folder / PROMPTS_FILE)
    named = {name: text for name, text in (saved.get("prompts") or {}).items() if text}
    if named:
        default = named.get(saved.get("default_prompt_name"))
        found = (next(filter(None, map(named.get, names)), None) for names in (QUERY_NAMES, PASSAGE_NAMES))
        return Prompts(*(None if text == default else text for text in found))
    # The hub's cache keeps `owner/name` in models--owner--name/snapshots/COMMIT.
    place = folder.parents[1] if folder.parent.name == "snapshots" else folder
    origin = Path(str(_read(folder / CONFIG).get("_name_or_path", "")))
    names = f"{place.name}\n{origin.name}".lower().replace("_", "-")
    return next((prompts for pattern, prompts in BY_NAME.items() if re.search(pattern, names)), Prompts())


def _read(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}
