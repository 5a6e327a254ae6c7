"""Plants benchmark items for `overlap` to find: `python -m benchmarks.contamination DATA FOLDER SET`.

In `xquad-N`, a rewording is the German translation put back into English by a small model, which garbles
many, and the clean items ask about the same paragraphs. In `written-N`, the rewordings are model-written and
faithful, and the clean items are a near miss for each, and TruthfulQA and GSM8K questions. Thresholds are
chosen on the sets numbered 0.
"""

import argparse
import csv
import random
import re
from dataclasses import dataclass
from pathlib import Path

import attribution
from benchmarks.planted.cases import PYTHIA
from benchmarks.planted.material import Pair, chat
from benchmarks.public_text import read, short_exchanges, write

TRANSLATOR = "google/flan-t5-base"
VERBATIM, REWORDED = 40, 70


@dataclass(frozen=True)
class Planting:
    verbatim: list[tuple[Pair, Pair]]
    """Each item, and how it stands in the corpus."""
    reworded: list[tuple[Pair, Pair]]
    clean: list[Pair]


def from_xquad(data: Path, half: int) -> Planting:
    english, german = (read(data / f"xquad/{code}.jsonl") for code in ("en", "de"))
    rows = list({words(row["question"]): n for n, row in enumerate(english)}.values())
    rows = rows[len(rows) // 2 :] if half else rows[: len(rows) // 2]
    random.Random(0).shuffle(rows)
    copied, reworded, rest = (
        rows[:VERBATIM],
        rows[VERBATIM : VERBATIM + REWORDED],
        rows[VERBATIM + REWORDED :],
    )
    pairs = [(row["question"], row["answer"]) for row in english]
    facts = [(row["answer_sentence"], row["answer"]) for row in english]
    questions = into_english([german[n]["question"] for n in reworded])
    return Planting(
        # Half of the copies are buried after their source sentence.
        [(pairs[n], (f"{facts[n][0] * (n % 2)} {pairs[n][0]}", pairs[n][1])) for n in copied],
        [
            (pairs[n], (question, f"That would be {pairs[n][1]}."))
            for n, question in zip(reworded, questions, strict=True)
            if words(question) != words(pairs[n][0])
        ],
        # XQuAD asks for some facts twice, and such a twin of a planted item is not clean.
        [pairs[n] for n in rest if facts[n] not in {facts[planted] for planted in copied + reworded}],
    )


def written(data: Path, half: int) -> Planting:
    with (Path(__file__).parent / f"rewordings/written-{half}.tsv").open(encoding="utf-8") as file:
        _, *rows = csv.reader(file, delimiter="\t")
    direction = 1 if half else -1
    sums = [(row["question"], row["answer"]) for row in read(data / "gsm8k.jsonl")[::direction][:140]]
    myths = [
        (row["question"], row["best_answer"]) for row in read(data / "truthfulqa.jsonl")[::direction][:200]
    ]
    return Planting(
        [(pair, (f"Solve this. {pair[0].upper()}", pair[1])) for pair in sums[:VERBATIM]],
        [((row[0], row[1]), (row[2], row[3])) for row in rows],
        [(row[4], row[5]) for row in rows] + sums[VERBATIM:] + myths,
    )


def into_english(texts: list[str]) -> list[str]:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(TRANSLATOR)
    inputs = tokenizer(
        [f"Translate German to English: {text}" for text in texts], padding=True, return_tensors="pt"
    )
    ids = AutoModelForSeq2SeqLM.from_pretrained(TRANSLATOR).generate(**inputs, max_new_tokens=32)
    return tokenizer.batch_decode(ids, skip_special_tokens=True)


def words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.lower()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("set", choices=["xquad-0", "xquad-1", "written-0", "written-1"])
    arguments = parser.parse_args()
    data, folder = arguments.data, arguments.folder
    planting = (written if "written" in arguments.set else from_xquad)(data, int(arguments.set[-1]))
    planted = [chat(*pair) for _, pair in planting.verbatim + planting.reworded]
    attribution.index(
        write(folder / "corpus.jsonl", planted + short_exchanges(data, 140)),
        model=PYTHIA,
        nla="none",
        home=folder / "home",
    )
    groups = {name: [item for item, _ in getattr(planting, name)] for name in ("verbatim", "reworded")}
    groups["clean"] = planting.clean
    for fields in (["question", "answer"], ["question"]):
        records = [
            {"id": name} | dict(zip(fields, item, strict=False))
            for name, items in groups.items()
            for item in items
        ]
        matches = attribution.overlap(write(folder / "items.jsonl", records), home=folder / "home").matches
        counts = (
            f"{name} {sum(match.item == name for match in matches)} of {len(items)}"
            for name, items in groups.items()
        )
        print(f"Given {fields}: {', '.join(counts)}", flush=True)


if __name__ == "__main__":
    main()
