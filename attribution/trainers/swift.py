"""ms-swift, which saves its options in `args.json`."""

import json
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from attribution.core.settings import Overlong, Quantize, TrainOn
from attribution.trainers import configs
from attribution.trainers.configs import Config, read_start
from attribution.trainers.record import RunFiles, TrainerRecord

NAME = "ms-swift"
_MASKS: dict[str, TrainOn] = {"default": "assistant", "last_round": "last", "all": "all"}
_CUTS: dict[str, Overlong] = {"delete": "drop", "left": "keep_end", "right": "keep_start"}
_COLUMNS = {"query": "prompt", "response": "completion", "rejected_response": "rejected"} | {
    name: name for name in ("messages", "system", "history", "tools", "label")
}
_BITS: dict[int | None, Quantize] = {4: "4bit", 8: "8bit"}
_UNFOLLOWED = {
    "split_dataset_ratio": "the rows that it held out were not trained on",
    "interleave_prob": "some rows were repeated or left out",
    "response_prefix": "replies are read without it",
    "enable_dft_loss": "every trained token has the same weight here",
}
_WITH_SYSTEM = (
    "{{%- if messages[0].role != 'system' %}}"
    "{{%- set messages = [{{'role': 'system', 'content': {}}}] + messages %}}{{%- endif %}}"
)


class _Options(Config):
    model: str | None = None
    adapters: tuple[str, ...] = ()
    template: str | None = None
    system: str | None = None
    use_chat_template: bool = True
    loss_scale: str = "default"
    max_length: int | None = None
    truncation_strategy: Literal["delete", "left", "right", "split"] = "delete"
    columns: dict[str, str] = Field(default_factory=dict)
    dataset: tuple[str, ...] = ()
    rlhf_type: str | None = None
    quant_method: str | None = None
    quant_bits: int | None = None


def read_record(run: RunFiles) -> TrainerRecord | None:
    if run.config_file or not (
        path := configs.first_match(run.folders, "args.json", '"truncation_strategy"')
    ):
        return None
    given = configs.parse(read_start(path), path)
    options = configs.validated(_Options, given, path)
    mask = options.loss_scale.partition("+")[0]
    loss: dict[str, Any] = {"train_on": _MASKS.get(mask, "assistant")}
    if options.max_length and options.truncation_strategy in _CUTS:
        loss |= {"max_length": options.max_length, "overlong": _CUTS[options.truncation_strategy]}
    if not options.use_chat_template:
        loss["raw_completions"] = True
    elif options.system and isinstance(template := run.load_tokenizer().chat_template, str):
        loss["chat_template"] = _WITH_SYSTEM.format(json.dumps(options.system, ensure_ascii=False)) + template
    is_adapter = configs.is_adapter(run)
    start = options.adapters[-1] if options.adapters else None if is_adapter else options.model
    return TrainerRecord(
        NAME,
        path,
        loss=loss,
        columns={_COLUMNS[ours]: theirs for theirs, ours in options.columns.items() if ours in _COLUMNS},
        base=configs.checkpoint_name(start, path),
        quantize=_BITS.get(options.quant_bits) if is_adapter and options.quant_method == "bnb" else None,
        method=options.rlhf_type or "sft",
        arguments=run.arguments,
        notices=(*_doubts(options), *options.unfollowed(_UNFOLLOWED)),
    )


def _doubts(options: _Options) -> Iterator[str]:
    if options.use_chat_template:
        yield (
            f"The tokenizer's chat template stands in for {NAME}'s template {options.template}. "
            "If they differ, give --chat-template."
        )
    if options.loss_scale not in _MASKS:
        yield f"Training set loss_scale to {options.loss_scale}. Only its choice of turns is followed."
    if any("#" in name for name in options.dataset):
        yield "Training drew a number of rows from a data set, so some were repeated or left out."
