"""Time and peak memory as the corpus grows: `python -m benchmarks.scale FOLDER [DOCUMENTS...]`.

The model and the embedder are tiny and random, so what is measured is all that goes on around them.
"""

import argparse
import json
import random
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast

from benchmarks.measuring import run

WORDS = [f"w{number}" for number in range(1000)]
SHAPE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}


def save_tiny(folder: Path, family: str, kind: type) -> Path:
    words = Tokenizer(
        models.WordLevel({word: n for n, word in enumerate(["<end>", *WORDS])}, unk_token="<end>")
    )
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>", pad_token="<end>").save_pretrained(
        folder
    )
    kind.from_config(AutoConfig.for_model(family, **SHAPE, vocab_size=len(WORDS) + 1)).save_pretrained(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("documents", type=int, nargs="*", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--sketch", action="store_true")
    arguments = parser.parse_args()
    folder, draw = arguments.folder, random.Random(0)
    options = ["--model", save_tiny(folder / "model", "llama", AutoModelForCausalLM)]
    options += [
        "--embedder",
        save_tiny(folder / "embedder", "bert", AutoModel),
        *["--sketch"] * arguments.sketch,
    ]

    def record() -> dict[str, str]:
        return {field: " ".join(["", *draw.choices(WORDS, k=8)]) for field in ("prompt", "completion")}

    (report := folder / "report.json").write_text(json.dumps({"examples": [record()]}))
    for count in arguments.documents:
        with (corpus := folder / f"{count}.jsonl").open("w") as file:
            file.writelines(json.dumps(record()) + "\n" for _ in range(count))
        home = ["--home", folder / f"home-{count}"]
        print(f"{count:,} documents: index {run('index', corpus, *options, *home)}", end="; ", flush=True)
        print(f"trace {run('trace', report, *home)}", flush=True)


if __name__ == "__main__":
    main()
