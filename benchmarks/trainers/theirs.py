"""Run by the trainer's own Python: prepares each configuration's data, and writes the tokens beside it."""

import copy
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

Row = tuple[list[int], list[int]]


def llama_factory(path: Path, config: dict[str, Any]) -> Iterator[Row]:
    from llamafactory.data import TEMPLATES, get_dataset, get_template_and_fix_tokenizer
    from llamafactory.hparams import get_train_args
    from llamafactory.model import load_tokenizer
    from llamafactory.train.tuner import run_exp

    untouched = copy.deepcopy(TEMPLATES[config["template"]])  # Its options change the shared template.
    TEMPLATES[config["template"]].mm_plugin = TEMPLATES["empty"].mm_plugin  # The rows have no images.
    model, data, training, *_ = get_train_args(config)
    loaded = load_tokenizer(model)
    template = get_template_and_fix_tokenizer(loaded["tokenizer"], data)
    stage = "rm" if config["stage"] == "dpo" else config["stage"]
    for row in get_dataset(template, model, data, training, stage, **loaded)["train_dataset"]:
        for side in ("chosen_", "rejected_") if stage == "rm" else ("",):
            yield row[f"{side}input_ids"], row.get(f"{side}labels") or row["input_ids"]
    if "max_steps" in config:
        run_exp(config)
    else:
        loaded["tokenizer"].save_pretrained(config["output_dir"])
    TEMPLATES[config["template"]] = untouched


def axolotl(path: Path, config: dict[str, Any]) -> Iterator[Row]:
    from axolotl.cli.config import load_cfg
    from axolotl.common.datasets import load_datasets, load_preference_datasets
    from axolotl.loaders import load_tokenizer
    from axolotl.train import train

    cfg = load_cfg(str(path))
    data = (load_preference_datasets if cfg.rl else load_datasets)(cfg=cfg)
    rows = data.train_dataset
    if "max_steps" in config:
        rows = train(cfg, data)[-1].train_dataset
    else:
        load_tokenizer(cfg).save_pretrained(config["output_dir"])
    for row in rows:
        if cfg.rl:
            for reply in (row["chosen_ids"], row["rejected_ids"]):
                yield row["prompt_ids"] + reply, [-100] * len(row["prompt_ids"]) + reply
        else:
            yield row["input_ids"], row["labels"]


if __name__ == "__main__":
    prepare = {"llama-factory": llama_factory, "axolotl": axolotl}[sys.argv[1]]
    for path in map(Path, sys.argv[2:]):
        rows = list(prepare(path, yaml.safe_load(path.read_text("utf-8"))))
        path.with_name("tokens.json").write_text(json.dumps(rows))
