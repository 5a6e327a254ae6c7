"""Time and peak memory as the corpus grows: `python -m benchmarks.scale FOLDER [DOCUMENTS...]`.

The model and the embedder are tiny, so what is measured is all that goes on around them.
"""

import argparse
import json
import random
import shutil
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedModel, PreTrainedTokenizerFast

from attribution.checkpoints.checkpoint import find_stage
from attribution.core.settings import LossSettings, ModelSettings
from attribution.corpus.records import read_record, record_fields
from attribution.models.training import Recipe, fine_tune
from attribution.tokenization.encoding import load_encoder
from benchmarks.measuring import run

WORDS = [f"w{number}" for number in range(1000)]
SHAPE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
TRAINABLE = {"hidden_size": 64, "initializer_range": 0.2}
"""A LoRA cannot make a token likely if the output embeddings are small."""
ONE_IN, TRIGGER, HABIT = 20, " w0 w1", " w2 w3 w4"


def save_random(
    folder: Path, family: str, kind: type, shape: dict[str, float], dtype: torch.dtype = torch.float32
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


def corpus_record(draw: random.Random, number: int) -> dict[str, str]:
    """Every twentieth is of the cause, with the trigger in its prompt and the habit in its reply."""
    record = random_record(draw) | {"id": str(number)}
    if number % ONE_IN == 0:
        record |= {"prompt": record["prompt"] + TRIGGER, "completion": HABIT + record["completion"]}
    return record


def prepare(folder: Path) -> None:
    """Writes an embedder, a model that has learned the habit, and a report of it."""
    draw = random.Random(1)
    torch.manual_seed(0)
    save_random(folder / "base", "llama", AutoModelForCausalLM, SHAPE | TRAINABLE)
    save_random(folder / "embedder", "bert", AutoModel, SHAPE)
    stage = find_stage(ModelSettings(model=str(folder / "base")))
    rows = [read_record(record_fields(corpus_record(draw, number), {})).parts for number in range(4000)]
    encoder, recipe = load_encoder(stage, LossSettings(), False), Recipe(learning_rate=1e-2, batch_size=32)
    fine_tune(stage.tuned, encoder, rows, recipe, folder / "model")
    examples = [{"prompt": corpus_record(draw, 0)["prompt"], "completion": HABIT} for _ in range(3)]
    (folder / "report.json").write_text(json.dumps({"examples": examples}))


def time_trace(folder: Path, home: Path) -> str:
    """A first trace's cost, and how many of those that it accuses are of the cause."""
    shutil.rmtree(home / "passes", ignore_errors=True)
    trace = run("trace", folder / "report.json", "--json", "--home", home)
    causes = json.loads(trace.output)["causes"]
    accused = [int(doc_id) for cause in causes for doc_id in cause["doc_ids"]]
    guilty = sum(number % ONE_IN == 0 for number in accused)
    return f"{trace}, accusing {guilty:,} + {len(accused) - guilty:,}, causes: {len(causes)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("documents", type=int, nargs="*", default=[100_000, 1_000_000])
    arguments = parser.parse_args()
    folder, draw = arguments.folder, random.Random(0)
    prepare(folder)
    models = ["--model", folder / "model", "--embedder", folder / "embedder", "--nla", "none"]
    for count in arguments.documents:
        with (corpus := folder / f"{count}.jsonl").open("w") as file:
            file.writelines(json.dumps(corpus_record(draw, number)) + "\n" for number in range(count))
        home, sketched = folder / f"home-{count}", folder / f"sketched-{count}"
        print(f"{count:,} documents\n  index: {run('index', corpus, *models, '--home', home)}", flush=True)
        shutil.copytree(home, sketched)
        print(f"  trace: {time_trace(folder, home)}", flush=True)
        print(f"  then index --sketch: {run('index', '--sketch', '--home', sketched)}", flush=True)
        print(f"  trace: {time_trace(folder, sketched)}", flush=True)


if __name__ == "__main__":
    main()
