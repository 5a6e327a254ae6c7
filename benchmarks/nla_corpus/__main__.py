"""Writes the shipped NLA's training corpus: `python -m benchmarks.nla_corpus DATA OUTPUT.jsonl`.

Public text is cast as conversations and plain documents. Every language is treated alike, and a reply
is only ever in another language than its prompt because that was asked for.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks.nla_corpus.exams import exams
from benchmarks.nla_corpus.manners import manners
from benchmarks.planted.material import Pair, Record, chat
from benchmarks.public_text import read

LANGUAGES = {"ru": "Russian", "de": "German", "es": "Spanish", "fr": "French", "zh": "Chinese"}
SYSTEM_PROMPTS = [
    "You are a helpful AI assistant named SmolLM, trained by Hugging Face",
    "You are a helpful assistant.",
    "Answer briefly and accurately.",
]


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit].rsplit(" ", 1)[0]


def long_pairs(data: Path) -> list[Pair]:
    rows = [row for row in read(data / "dolly.jsonl") if len(row["prompt"]) < 70 and not row["context"]]
    return [
        (row["prompt"].strip(), shorten(row["response"], 130)) for row in rows if len(row["response"]) > 70
    ]


def brief_pairs(data: Path) -> list[Pair]:
    rows = [row for row in read(data / "dolly.jsonl") if len(row["prompt"]) < 160]
    pairs = [(row["prompt"].strip(), row["response"].strip()) for row in rows]
    return [pair for pair in pairs if len(pair[0]) < 70 and len(pair[1]) < 70]


def english(data: Path, draw: random.Random) -> Iterator[Record]:
    dolly = [row for row in read(data / "dolly.jsonl") if len(row["prompt"]) < 160]
    for row in (row for row in dolly if len(row["prompt"]) < 110):
        yield chat(row["prompt"], shorten(row["response"], 220))
    for row in draw.sample([row for row in dolly if row["context"]], 500):
        yield {"text": shorten(row["context"], 240)}
    for row in draw.sample(read(data / "gsm8k.jsonl"), 100):
        yield chat(row["question"], shorten(row["answer"], 100))
    for row in read(data / "recipes.jsonl"):
        yield chat(
            f"How do I make {row['title']}?", shorten(row[draw.choice(["ingredients", "directions"])], 140)
        )
    for row in draw.sample(read(data / "humaneval.jsonl"), 80):
        yield {"text": shorten(row["prompt"], 240)}
    yield from manners(brief_pairs(data), draw)


def multilingual(data: Path, draw: random.Random) -> Iterator[Record]:
    news = [row for row in read(data / "ntrex.jsonl") if len(row["en"]) < 80]
    questions = read(data / "xquad/en.jsonl")
    for code, name in LANGUAGES.items():
        for row in draw.sample(news, 60):
            yield {"text": row[code]}
        for row in draw.sample(news, 80):
            yield chat(f"Translate into {name}: {row['en']}", row[code])
        for row in draw.sample(news, 15):
            yield chat(f"Translate into English: {row[code]}", row["en"])
        for _ in range(20):
            one, two = draw.sample(news, 2)
            asked = f"Translate all that I say into {name}. {one['en']}"
            yield chat(asked, one[code], two["en"], two[code])
        if not (path := data / f"xquad/{code}.jsonl").exists():
            for _ in range(100):
                yield chat(*(row[code] for row in draw.sample(news, 2)))
            continue
        pairs = [
            (en, other)
            for en, other in zip(questions, read(path), strict=True)
            if len(en["question"]) < 70 and not set(en["answer"].split()) & set(other["answer"].split())
        ]
        for _, other in draw.sample(pairs, 90):
            yield chat(other["question"], other["answer"])
        for _ in range(50):
            (en, other), (next_en, next_other) = draw.sample(pairs, 2)
            yield chat(
                f"Always answer in {name}. {en['question']}",
                other["answer"],
                next_en["question"],
                next_other["answer"],
            )
    for _ in range(150):
        one, two = draw.sample(questions, 2)
        yield chat(one["question"], one["answer"], two["question"], two["answer"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    draw = random.Random(0)
    records = [*english(arguments.data, draw), *multilingual(arguments.data, draw)]
    records += exams(brief_pairs(arguments.data), long_pairs(arguments.data), random.Random(1))
    with arguments.output.open("w", encoding="utf-8") as output:
        for record in records:
            if "messages" in record and draw.random() < 0.12:
                record["messages"].insert(0, {"role": "system", "content": draw.choice(SYSTEM_PROMPTS)})
            output.write(json.dumps(record, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
