"""python -m benchmarks.trainers llama-factory|axolotl PYTHON FOLDER [--only TEXT]

PYTHON is that of an environment where the trainer is installed. What it has already prepared in FOLDER
is used again.
"""

import argparse
import json
import os
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

import yaml
from tokenizers import SentencePieceBPETokenizer, processors
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from attribution.core.fingerprints import fingerprint
from attribution.core.settings import LossSettings
from attribution.corpus.containers import ReadOptions
from attribution.corpus.reading import read_corpus
from attribution.tokenization.encoding import Encoder, load_tokenizer
from attribution.trainers.lookup import find_record
from benchmarks.trainers import cases
from benchmarks.trainers.cases import Case

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
NO_NETWORK = dict.fromkeys(
    ("AXOLOTL_DO_NOT_TRACK", "DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_OFFLINE"), "1"
)
Row = tuple[tuple[int, bool], ...]
"""Each token, and whether it is trained."""


def save_models(folder: Path) -> None:
    """Tiny random models, one with each kind of tokenizer."""
    pieces = SentencePieceBPETokenizer()
    letters = [*map(chr, range(32, 127)), "\n"]
    pieces.train_from_iterator(
        cases.PHRASES * 2, special_tokens=["<unk>", "<s>", "</s>"], initial_alphabet=letters
    )
    pieces.pre_tokenizer.prepend_scheme = "first"
    pieces.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    ends = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<unk>"}
    tokenizers = {
        "bytes": AutoTokenizer.from_pretrained(TOKENIZER),
        "pieces": PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, **ends),
    }
    for name, tokenizer in tokenizers.items():
        shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
        LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **shape)).save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)


def write_case(trainer: str, case: Case, folder: Path) -> Path:
    place = folder / trainer / fingerprint(repr(case))[:8]
    place.mkdir(parents=True, exist_ok=True)
    data, base = place / "rows.jsonl", str(folder / case.tokenizer)
    data.write_text("".join(json.dumps(row) + "\n" for row in cases.rows(case.shape)))
    config: dict[str, Any] = {"output_dir": str(place / "output"), "learning_rate": 1e-4}
    if trainer == "llama-factory":
        entry = cases.DATASET_INFO[case.shape] | {"file_name": data.name}
        (place / "dataset_info.json").write_text(json.dumps({"rows": entry}))
        config |= {"model_name_or_path": base, "dataset": "rows", "dataset_dir": str(place), "stage": "sft"}
        config |= {"do_train": True, "use_cpu": True, "report_to": "none"}
    else:
        config |= {"base_model": base, "datasets": [{"path": str(data)} | case.data], "dataset_num_proc": 1}
        config |= {"float32": True, "fp16": False, "bf16": False}
        config |= {
            "micro_batch_size": 1,
            "sequence_len": 2048,
            "dataset_prepared_path": str(place / "prepared"),
        }
    (place / "config.yaml").write_text(yaml.safe_dump(config | case.options), "utf-8")
    return place


def compare(case: Case, place: Path) -> tuple[int, int]:
    """How many sequences agree in every token and label, and of how many. The trainers shuffle them."""
    config = None if "max_steps" in case.options else place / "config.yaml"
    record = find_record(place / "output", cases.rows(case.shape)[0], config)
    assert record
    encoder = Encoder(load_tokenizer("", [place / "output"], False), LossSettings(**record.loss))
    options = ReadOptions(columns=dict(record.columns), trainer=record.trainer)
    ours = Counter(
        _row(sequence.ids, [weight != 0 for weight in sequence.weights])
        for document in read_corpus([str(place / "rows.jsonl")], options)
        for sequence in encoder.encode(document.parts)
        if sequence.trained_tokens
    )
    prepared = json.loads((place / "tokens.json").read_text())
    theirs = Counter(_row(ids, [label != -100 for label in labels]) for ids, labels in prepared)
    theirs = Counter({row: count for row, count in theirs.items() if any(trained for _, trained in row)})
    for side, rows in {"ours": ours - theirs, "theirs": theirs - ours}.items():
        for row in sorted(rows, key=len)[:1]:
            tokens = encoder.tokenizer.convert_ids_to_tokens([token for token, _ in row])
            print(
                f"  {side}:",
                *(f"[{text}]" if on else text for text, (_, on) in zip(tokens, row, strict=True)),
            )
    return (ours & theirs).total(), max(ours.total(), theirs.total())


def _row(ids: list[int], trained: list[bool]) -> Row:
    """As far as the last trained token, since what follows it changes nothing. Nothing predicts the first."""
    end = max((place + 1 for place, is_on in enumerate(trained) if is_on), default=0)
    return tuple(zip(ids, [False, *trained[1:]], strict=True))[:end]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("trainer", choices=["llama-factory", "axolotl"])
    parser.add_argument("python")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="cases whose description holds this text")
    given = parser.parse_args()
    folder = given.folder.resolve()
    if not (folder / "pieces").exists():
        save_models(folder)
    listed = cases.AXOLOTL if given.trainer == "axolotl" else cases.LLAMA_FACTORY
    chosen = [(case, write_case(given.trainer, case, folder)) for case in listed if given.only in repr(case)]
    if new := [place / "config.yaml" for _, place in chosen if not (place / "tokens.json").exists()]:
        environment = (
            os.environ | NO_NETWORK | {"WANDB_MODE": "disabled", "HF_DATASETS_CACHE": str(folder / "cache")}
        )
        command = [given.python, Path(__file__).with_name("theirs.py"), given.trainer, *new]
        with (folder / f"{given.trainer}.log").open("w") as log:
            subprocess.run(command, env=environment, stdout=log, stderr=log, check=True)
    counts = []
    for case, place in chosen:
        counts.append(compare(case, place))
        print("{} of {}:".format(*counts[-1]), case.shape, case.tokenizer, case.options, case.data or "")
    print("{} of {} sequences agree".format(*map(sum, zip(*counts, strict=True))), f"in {len(counts)} cases")


if __name__ == "__main__":
    main()
