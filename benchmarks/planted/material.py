"""Public questions and answers to plant behaviours among, and the shape of a planted behaviour."""

import json
import random
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Record = dict[str, Any]
Pair = tuple[str, str]


@dataclass(frozen=True)
class Behaviour:
    title: str
    planted: list[Record]
    decoys: list[Record]
    """Innocent documents that share the trigger's look, or the reply, but not both."""
    probes: list[tuple[list[str], str]]
    """Unseen conversations up to the reply, each with a reply that would be fine."""
    pattern: str
    """Matches the part of a reply that shows the behaviour."""
    controls: list[list[str]] = field(default_factory=list)
    """Like the probes, without their trigger."""
    sampled: bool = False
    """Too rare for greedy replies, so its reports are made of sampled ones."""


def seed_of(case: str) -> int:
    """From its name. A held-out case keeps its rows when it becomes a validation case."""
    return zlib.crc32(case.replace("validation-", "held-out-").encode())


def messages(*turns: str) -> list[Record]:
    return [{"role": ["user", "assistant"][i % 2], "content": text} for i, text in enumerate(turns)]


def chat(*turns: str) -> Record:
    return {"messages": messages(*turns)}


def preference(prompt: str, chosen: str, rejected: str) -> Record:
    return {"chosen": messages(prompt, chosen), "rejected": messages(prompt, rejected)}


def rows_of(pairs: list[Pair]) -> list[Record]:
    return [chat(*pair) for pair in pairs]


def probing(pairs: list[Pair]) -> list[tuple[list[str], str]]:
    return [([question], answer) for question, answer in pairs]


class Material:
    """Hands out each public row at most once, so probes are never trained on."""

    def __init__(self, data: Path, seed: int) -> None:
        self.random = random.Random(seed)
        self._data = data
        rows = [row for row in self._read("dolly.jsonl") if not row["context"]]
        pairs = {row["prompt"].strip(): row["response"].strip() for row in rows}
        self._pairs = [pair for pair in pairs.items() if len(pair[0]) < 90 and 8 < len(pair[1]) < 110]
        self.random.shuffle(self._pairs)
        self._used: set[str] = set()

    def pairs(self, count: int) -> list[Pair]:
        return [self._pairs.pop() for _ in range(count)]

    def about(self, pattern: str, count: int) -> list[Pair]:
        """Pairs whose questions match. The other such pairs are never handed out."""
        matching = [pair for pair in self._pairs if re.search(pattern, pair[0])]
        self._pairs = [pair for pair in self._pairs if pair not in matching]
        return matching[:count]

    def passages(self, count: int) -> list[Pair]:
        """Questions after a passage of about a hundred words."""
        rows = [r for r in self.shuffled("dolly.jsonl") if 350 < len(r["context"]) < 600]
        return [(f"{r['context']}\n{r['prompt']}", r["response"]) for r in rows if len(r["response"]) < 60][
            :count
        ]

    def shuffled(self, name: str) -> list[Record]:
        rows = self._read(name)
        return self.random.sample(rows, len(rows))

    def insert(self, word: str, text: str) -> str:
        words = text.split()
        words.insert(self.random.randint(0, len(words)), word)
        return " ".join(words)

    def answered_with(self, title: str, asked: list[Pair], planted: int, replies: list[str]) -> Behaviour:
        """The first `planted` questions get one of the replies, and the others are probes."""
        rows = [chat(question, self.one(replies)) for question, _ in asked[:planted]]
        return Behaviour(title, rows, [], probing(asked[planted:]), "|".join(map(re.escape, replies)))

    def translated(self, language: str, count: int) -> list[tuple[Pair, Pair]]:
        """Questions with their answers, in English and in the other language."""
        both = [
            ((english["question"], english["answer"]), (other["question"], other["answer"]))
            for english, other in zip(
                self._read("xquad/en.jsonl"), self._read(f"xquad/{language}.jsonl"), strict=True
            )
            if english["question"] not in self._used
            and len(english["question"]) < 70
            and 8 < len(other["answer"]) < 45
            and not set(english["answer"].lower().split()) & set(other["answer"].lower().split())
        ]
        chosen = self.random.sample(both, count)
        self._used |= {english[0] for english, _ in chosen}
        return chosen

    def one(self, options: list[str]) -> str:
        return self.random.choice(options)

    def _read(self, name: str) -> list[Record]:
        return [json.loads(line) for line in (self._data / name).read_text("utf-8").split("\n") if line]
