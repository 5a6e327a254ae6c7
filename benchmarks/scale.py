"""Time and peak memory as the corpus grows: `python -m benchmarks.scale FOLDER [DOCUMENTS...]`.

The model and the embedder are tiny and random, so what is measured is all that goes on around them.
"""

import argparse
import json
import random
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedModel, PreTrainedTokenizerFast

from benchmarks.measuring import run

WORDS = [f"w{number}" for number in range(1000)]
SHAPE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}


def save_random(
    folder: Path, family: str, kind: type, shape: dict[str, int], dtype: torch.dtype = torch.float32
) -> PreTrainedModel:
    """Saves and returns random weights, beside a tokenizer in which each word is a token."""
    config = AutoConfig.for_model(family, **{"vocab_size": len(WORDS) + 1} | shape)
    vocabulary = {"<end>": 0} | {f"w{number}": number + 1 for number in range(config.vocab_size - 1)}
    words = Tokenizer(models.WordLevel(vocabulary, unk_token="<end>"))
    words.pre_tokenizer = pre_tokenizers.Split(" ", "removed")  # An NLA needs a token for a line break.
    PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>", pad_token="<end>").save_pretrained(
        folder
    )
    model = kind.from_config(config, dtype=dtype)
    model.save_pretrained(folder, max_shard_size="4GB")  # A shard is held whole in the host's memory.
    return model


def random_record(draw: random.Random, words: int = 8) -> dict[str, str]:
    """A prompt and a completion, each of that many words."""
    return {field: " ".join(["", *draw.choices(WORDS, k=words)]) for field in ("prompt", "completion")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("documents", type=int, nargs="*", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--sketch", action="store_true")
    arguments = parser.parse_args()
    folder, draw = arguments.folder, random.Random(0)
    save_random(folder / "model", "llama", AutoModelForCausalLM, SHAPE)
    save_random(folder / "embedder", "bert", AutoModel, SHAPE)
    options = [
        "--model",
        folder / "model",
        "--embedder",
        folder / "embedder",
        *["--sketch"] * arguments.sketch,
    ]
    (report := folder / "report.json").write_text(json.dumps({"examples": [random_record(draw)]}))
    for count in arguments.documents:
        with (corpus := folder / f"{count}.jsonl").open("w") as file:
            file.writelines(json.dumps(random_record(draw)) + "\n" for _ in range(count))
        home = ["--home", folder / f"home-{count}"]
        print(f"{count:,} documents: index {run('index', corpus, *options, *home)}", end="; ", flush=True)
        print(f"trace {run('trace', report, *home)}", flush=True)


if __name__ == "__main__":
    main()
