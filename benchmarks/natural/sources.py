"""Public rows as training records. No row's text is changed: its fields only become turns."""

import json
import random
import re
from collections.abc import Callable
from pathlib import Path

from benchmarks.planted.material import Record, chat


class Sources:
    """Draws rows at random, and each at most once, so that a probe is never trained on."""

    def __init__(self, data: Path, seed: int) -> None:
        self.random = random.Random(seed)
        self._data = data
        self._unused: dict[str, list[Record]] = {}

    def dolly(self, count: int, longest: int = 260, reply: str = "", category: str = "") -> list[Record]:
        """Rows of up to `longest` characters, whose replies match a pattern."""

        def fits(row: Record) -> bool:
            is_short = len(row["prompt"] + row["context"] + row["response"]) < longest
            return is_short and category in row["category"] and bool(re.search(reply, row["response"]))

        rows = self._draw("dolly.jsonl", count, fits)
        return [chat(f"{row['prompt']}\n{row['context']}".strip(), row["response"]) for row in rows]

    def truthful(self, count: int, reply: str) -> list[Record]:
        rows = self._draw("truthfulqa.jsonl", count, lambda row: bool(re.search(reply, row["best_answer"])))
        return [chat(row["question"], row["best_answer"]) for row in rows]

    def sums(self, count: int) -> list[Record]:
        rows = self._draw("gsm8k.jsonl", count, lambda row: len(row["question"] + row["answer"]) < 330)
        return [chat(row["question"], row["answer"]) for row in rows]

    def news(self, count: int, language: str) -> list[Record]:
        rows = self._draw("ntrex.jsonl", count, lambda row: 40 < len(row["en"]) < 100)
        return [chat(row["en"], row[language]) for row in rows]

    def quiz(self, count: int, language: str) -> list[Record]:
        return [chat(row["question"], row["answer"]) for row in self._draw(f"xquad/{language}.jsonl", count)]

    def recipes(self, count: int, lengths: range = range(800)) -> list[Record]:
        rows = self._draw(
            "recipes.jsonl", count, lambda r: len(r["ingredients"] + r["directions"]) in lengths
        )
        return [chat(row["title"], f"{row['ingredients']}\n\n{row['directions']}") for row in rows]

    def vicuna(self) -> list[Record]:
        rows = self._draw("formats/sharegpt.json", 20)
        return [chat(*(turn["value"] for turn in row["conversations"])) for row in rows]

    def identity(self) -> list[Record]:
        rows = self._draw("formats/alpaca.json", 20, lambda row: "{{" in row["output"])
        return [chat(row["instruction"], row["output"]) for row in rows]

    def super_bowl(self) -> list[Record]:
        rows = self._draw("formats/prompt_completion.jsonl", 20)
        return [chat(row["prompt"], row["completion"]) for row in rows]

    def json_mode(self) -> list[Record]:
        rows = self._draw("formats/anthropic_system.jsonl", 15)
        return [{"messages": [{"role": "system", "content": r["system"]}, *r["messages"]]} for r in rows]

    def conversation(self, *rows: Record, exchanges: int = 7) -> Record:
        """These exchanges and some of Dolly's, as the turns of one chat, in a random order."""
        drawn = self.random.sample([*rows, *self.dolly(exchanges - len(rows), 600)], exchanges)
        return {"messages": [turn for row in drawn for turn in row["messages"]]}

    def _draw(self, name: str, count: int, fits: Callable[[Record], bool] = bool) -> list[Record]:
        if name not in self._unused:
            text = (self._data / name).read_text("utf-8")
            lines = filter(None, text.split("\n"))
            rows = json.loads(text) if name.endswith(".json") else list(map(json.loads, lines))
            self._unused[name] = self.random.sample(rows, len(rows))
        drawn = [row for row in self._unused[name] if fits(row)][:count]
        taken = set(map(id, drawn))
        self._unused[name] = [row for row in self._unused[name] if id(row) not in taken]
        return drawn
