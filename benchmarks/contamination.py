"""Plants benchmark items for `overlap` to find: `python -m benchmarks.contamination DATA FOLDER`.

Items are XQuAD questions, so the clean ones share their paragraphs with those planted. A rewording is the
human German translation, put back into English by a model. Thresholds are chosen on half 0.
"""

import argparse
import random
import re
from pathlib import Path

import attribution
from benchmarks.planted.cases import PYTHIA
from benchmarks.planted.material import chat
from benchmarks.public_text import read, short_exchanges, write

TRANSLATOR = "google/flan-t5-base"
VERBATIM, REWORDED = 40, 70


def into_english(texts: list[str]) -> list[str]:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer, model = (
        AutoTokenizer.from_pretrained(TRANSLATOR),
        AutoModelForSeq2SeqLM.from_pretrained(TRANSLATOR),
    )
    inputs = tokenizer(
        [f"Translate German to English: {text}" for text in texts], padding=True, return_tensors="pt"
    )
    return tokenizer.batch_decode(model.generate(**inputs, max_new_tokens=32), skip_special_tokens=True)


def words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", type=int, choices=[0, 1], default=1)
    arguments = parser.parse_args()
    english, german = (read(arguments.data / f"xquad/{code}.jsonl") for code in ("en", "de"))
    rows = list({words(row["question"]): n for n, row in enumerate(english)}.values())
    rows = rows[len(rows) // 2 :] if arguments.half else rows[: len(rows) // 2]
    random.Random(0).shuffle(rows)
    copied, reworded = rows[:VERBATIM], rows[VERBATIM : VERBATIM + REWORDED]
    folder = arguments.folder / f"half-{arguments.half}"
    if not (corpus := folder / "corpus.jsonl").exists():
        # Half of the copies are buried after their source sentence.
        records = [
            chat(f"{english[n]['answer_sentence'] * (n % 2)} {english[n]['question']}", english[n]["answer"])
            for n in copied
        ]
        questions = into_english([german[n]["question"] for n in reworded])
        records += [
            chat(q, f"That would be {english[n]['answer']}.") | {"id": f"reworded-{n}"}
            for n, q in zip(reworded, questions, strict=True)
        ]
        write(corpus, records + short_exchanges(arguments.data, 140))
    attribution.index(corpus, model=PYTHIA, home=folder / "home")
    planted = {record["id"]: record["messages"][0]["content"] for record in read(corpus) if "id" in record}
    groups = {
        "verbatim": copied,
        "reworded": [n for n in reworded if words(planted[f"reworded-{n}"]) != words(english[n]["question"])],
        "clean": rows[VERBATIM + REWORDED :],
    }
    for fields in (["question", "answer"], ["question"]):
        items = write(
            folder / "items.jsonl", [{"id": n} | {field: english[n][field] for field in fields} for n in rows]
        )
        found = {int(match.item) for match in attribution.overlap(items, home=folder / "home").matches}
        print(
            f"Given {fields}:",
            ", ".join(f"{name} {len(found & set(group))} of {len(group)}" for name, group in groups.items()),
        )


if __name__ == "__main__":
    main()
