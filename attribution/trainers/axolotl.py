"""axolotl, which copies its configuration into its model card and its log."""

import re
from pathlib import Path
from string import Formatter
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from attribution.core.settings import EndTokens, Quantize
from attribution.corpus.document import Role
from attribution.trainers import axolotl_formats as formats
from attribution.trainers import configs
from attribution.trainers.configs import GIVE_CONFIG, Config, read_start
from attribution.trainers.record import RunFiles, TrainerRecord

NAME = "axolotl"
_SAVED_CONFIGS = {
    "README.md": re.compile(
        r"See axolotl config.*?^```yaml\n(.*?)^```\s*</details>", re.DOTALL | re.MULTILINE
    ),
    # Preference training's model card is TRL's, which has no configuration.
    "debug.log": re.compile(r"\[axolotl\.cli\.config[^\n]* config:\n(\{\n.*?^\})", re.DOTALL | re.MULTILINE),
}
_ROLES: dict[str, Role] = {
    "human": "user",
    "user": "user",
    "gpt": "assistant",
    "assistant": "assistant",
    "system": "system",
    "tool": "tool",
}
_COLUMNS = {"text": "field"} | {name: f"field_{name}" for name in ("messages", "tools", "chosen", "rejected")}
_PLAIN_TEXT = ("completion", "pretrain")
"""A long one is split into several rows, and not cut."""
_FLAGS = {
    "message_field_training": ("train", "training", "weight"),
    "message_field_training_detail": ("train_detail", "training_detail"),
}
_RECIPE = {
    "num_train_epochs": "num_epochs",
    "per_device_train_batch_size": "micro_batch_size",
    "lr_scheduler_type": "lr_scheduler",
} | {
    name: name
    for name in (
        *("learning_rate", "max_steps", "gradient_accumulation_steps", "warmup_steps", "warmup_ratio"),
        *("weight_decay", "max_grad_norm", "seed"),
    )
}
_UNFOLLOWED = {
    "val_set_size": "the rows that it held out were not trained on",
    "min_sample_len": "shorter rows were not trained on",
    "dataset_exact_deduplication": "a repeated row was trained on once",
    "dataset_shard_num": "only one shard of the rows was trained on",
    "tokenizer_use_mistral_common": "mistral-common laid out the turns, and here the chat template does",
    "reward_model": "its loss was a reward model's",
    "process_reward_model": "its loss was a reward model's",
    "kd_trainer": "its loss was a distillation from a teacher",
    **dict.fromkeys(("use_dft_loss", "use_eaft"), "every trained token has the same weight here"),
}
_UNFOLLOWED_OF_DATA = {
    "shards": "only one shard of the rows was trained on",
    "drop_system_message": "system prompts were left out",
    "split_thinking": "thoughts were moved out of the replies before the template was applied",
    "field_thinking": "reasoning is read from its usual fields",
}


class _Instructions(Config):
    """A data set's `type`, where that spells out a format."""

    field_system: str = "system"
    field_instruction: str = "instruction"
    field_input: str = "input"
    field_output: str = "output"
    system_prompt: str = ""
    system_format: str = "{system}"
    format: str = "{instruction} {input} "
    no_input_format: str = "{instruction} "

    @field_validator("system_format", "format", "no_input_format")
    @classmethod
    def _only_known_fields(cls, form: str, info: ValidationInfo) -> str:
        known = ["system"] if info.field_name == "system_format" else ["instruction", "input"]
        if any(name not in (None, *known) or spec for _, name, spec, _ in Formatter().parse(form)):
            raise ValueError(f"only {' and '.join(known)} can stand in braces")
        return form


class _DataSet(Config):
    type: _Instructions | str | None = None
    chat_template: str | None = None
    chat_template_jinja: str | None = None
    roles: dict[str, list[str]] = Field(default_factory=dict)
    roles_to_train: list[str] = Field(default_factory=lambda: ["assistant"])
    train_on_eos: EndTokens = "turn"
    train_on_eot: EndTokens | None = None
    message_field_training: str | None = None
    message_field_training_detail: str | None = None
    field: str | None = None
    field_messages: str | None = None
    field_tools: str | None = None
    field_chosen: str | None = None
    field_rejected: str | None = None

    @property
    def is_chat(self) -> bool:
        return isinstance(self.type, str) and self.type.split(".")[0] == "chat_template"

    @property
    def main_column(self) -> str:
        if isinstance(self.type, _Instructions):
            return self.type.field_instruction
        if self.is_chat:
            return self.field_messages or "messages"
        return self.field or {"completion": "text", None: "input_ids"}.get(self.type, "instruction")


class _Options(Config):
    base_model: str | None = None
    lora_model_dir: str | None = None
    load_in_4bit: bool = False
    load_in_8bit: bool = False
    rl: str | None = None
    datasets: list[_DataSet] = Field(default_factory=list)
    chat_template: str | None = None
    chat_template_kwargs: dict[str, bool | int | float | str | None] = Field(default_factory=dict)
    eot_tokens: list[str] = Field(default_factory=list)
    train_on_inputs: bool = False
    sequence_len: int = Field(default=512, ge=2)
    excess_length_strategy: Literal["drop", "truncate", "raise"] = "drop"

    learning_rate: float | None = None
    num_epochs: float = 1
    max_steps: int | None = None
    micro_batch_size: int = 1
    gradient_accumulation_steps: int = 1
    lr_scheduler: str = "cosine"
    warmup_steps: int | None = None
    warmup_ratio: float | None = None
    weight_decay: float = 0
    max_grad_norm: float | None = None
    seed: int | None = None
    rl_beta: float | None = None


def read_record(run: RunFiles) -> TrainerRecord | None:
    if run.config_file:
        given = configs.named_config(run, "base_model")
        return _from_config(run, given, run.config_file) if given else None
    if run.arguments_class.startswith(("trl.", "llamafactory.")):
        return None
    # Merging an adapter puts the result in a folder of the run's.
    folders = (*run.folders, run.folders[0].parent) if run.folders[0].name == "merged" else run.folders
    for name, pattern in _SAVED_CONFIGS.items():
        for path in (folder / name for folder in folders):
            if found := pattern.search(read_start(path)):
                return _from_config(run, configs.parse(found[1], path), path)
    if run.arguments_file and run.arguments_class.startswith("axolotl."):
        return _from_arguments(run, run.arguments_file)
    return None


def _from_config(run: RunFiles, given: dict[str, Any], path: Path) -> TrainerRecord:
    # The saved length holds even if it was changed on the command line.
    length = {"sequence_len": run.arguments["max_seq_length"]} if _is_supervised(run) else {}
    options = configs.validated(_Options, given | length, path)
    data = next((d for d in options.datasets if d.main_column in run.first_row), None)
    data = data or next(iter(options.datasets), _DataSet())
    notices = options.unfollowed(_UNFOLLOWED) + data.unfollowed(_UNFOLLOWED_OF_DATA)
    if any(_treatment(other) != _treatment(data) for other in options.datasets):
        notices.append(
            "Training treated its data sets in different ways, and one way is followed for all: "
            f"that of the first with a column {data.main_column!r}. Index the others in a home of their own."
        )
    notices += [
        f"Training obeyed the turns' field {flag!r}, which is not followed. Rename it to {usual[0]!r}."
        for option, usual in _FLAGS.items()
        if (flag := getattr(data, option)) and flag not in usual
    ]
    if options.rl not in (None, "dpo", "ipo", "kto"):
        notices.append(f"Training's method was {options.rl}, whose loss is not followed.")
    loss = _layout(options, data, path, notices)
    if data.type not in _PLAIN_TEXT and options.datasets:
        overlong = "keep_start" if options.excess_length_strategy == "truncate" else "drop"
        loss |= {"max_length": options.sequence_len, "overlong": overlong}
    start = options.lora_model_dir if configs.is_adapter(run) else options.base_model
    return TrainerRecord(
        NAME,
        path,
        "axolotl",
        loss,
        _columns(data),
        base=configs.checkpoint_name(start, path),
        quantize=_quantize(options) if configs.is_adapter(run) else None,
        method={None: "sft", "ipo": "dpo"}.get(options.rl, options.rl),
        arguments=run.arguments or options.renamed(_RECIPE | {"beta": "rl_beta"}),
        notices=tuple(notices),
    )


def _from_arguments(run: RunFiles, path: Path) -> TrainerRecord:
    """What a checkpoint tells when it has been copied away from its run."""
    method = re.search(r"Axolotl(DPO|KTO|ORPO|CPO|GRPO)Config$", run.arguments_class)
    length = run.arguments.get("max_length" if method else "max_seq_length")
    options = configs.validated(_Options, {"sequence_len": length, "rl": method and method[1].lower()}, path)
    loss = _layout(options, _DataSet(type="chat_template"), path, [])
    assumed = "the saved chat template; its default mask (every reply, and no prompt); no quantisation"
    if length:
        loss |= {"max_length": options.sequence_len, "overlong": "drop"}
        assumed += "; that long rows were dropped"
    notice = f"{NAME}'s configuration is not beside the model. Assumed: {assumed}. {GIVE_CONFIG}"
    method_name = options.rl or "sft"
    return TrainerRecord(
        NAME, path, "axolotl", loss, method=method_name, arguments=run.arguments, notices=(notice,)
    )


def _is_supervised(run: RunFiles) -> bool:
    return run.arguments_class.endswith(".AxolotlTrainingArguments") and "max_seq_length" in run.arguments


def _treatment(data: _DataSet) -> dict[str, Any]:
    return data.model_dump(include={name for name in _DataSet.model_fields if not name.startswith("field")})


def _layout(options: _Options, data: _DataSet, path: Path, notices: list[str]) -> dict[str, Any]:
    """The template and the mask."""
    if data.type in _PLAIN_TEXT:
        return {"train_on": "all"}
    if data.type is None:  # Rows of tokens bring their own labels.
        return {}
    train_on = "last" if options.rl else "all" if options.train_on_inputs else "assistant"
    loss: dict[str, Any] = {"train_on": train_on}
    if data.is_chat:
        if template := _own_template(options, data, path, notices):
            loss["chat_template"] = template
        if options.rl:
            return loss
        return loss | {
            "template_arguments": options.chat_template_kwargs,
            "contents": _contents(options, data),
        }
    if options.rl or not (data.type == "alpaca" or isinstance(data.type, _Instructions)):
        kind = f"the type {data.type}" if isinstance(data.type, str) else "a format of its own"
        notices.append(
            f"Training laid out its rows by {kind}, which is not followed, so the tokenizer's template "
            "stands in. If they differ, give the right one with --chat-template."
        )
        return loss
    layout = formats.ALPACA
    if isinstance(own := data.type, _Instructions):
        layout = formats.Format(own.format, own.no_input_format, own.system_format, own.system_prompt)
    return loss | {"chat_template": formats.chat_template(layout), "generation_markers": train_on != "all"}


def _own_template(options: _Options, data: _DataSet, path: Path, notices: list[str]) -> str | None:
    """A data set's template. The one named for the whole run is saved with the tokenizer."""
    name, source = data.chat_template or "tokenizer_default", data.chat_template_jinja
    if source and data.chat_template in (None, "jinja"):
        if "{" in source:
            return source
        if source.endswith((".jinja", ".jinja2", ".j2")) and (file := configs.locate(source, path)):
            return read_start(file)
        name = source
    elif name.startswith("tokenizer_default") or name == options.chat_template:
        return None
    elif name == "chatml":
        return formats.CHATML
    notices.append(
        f"The data set's template, {name}, was not saved, so the tokenizer's stands in. "
        "If they differ, give the right one with --chat-template."
    )
    return None


def _contents(options: _Options, data: _DataSet) -> dict[str, Any]:
    renamed = {theirs: ours for ours, names in data.roles.items() for theirs in names}
    roles = (_ROLES.get(renamed.get(role, role)) for role in data.roles_to_train)
    return {
        "roles": sorted(set(filter(None, roles))),
        "eos": data.train_on_eos,
        "eot_tokens": options.eot_tokens,
        "eot": data.train_on_eot or data.train_on_eos,
    }


def _columns(data: _DataSet) -> dict[str, str]:
    if not isinstance(data.type, _Instructions):
        return data.renamed(_COLUMNS)
    names = {"prompt": "field_instruction", "context": "field_input", "completion": "field_output"}
    columns = names | {"system": "field_system"}
    return data.type.renamed({k: v for k, v in columns.items() if v in data.type.model_fields_set})


def _quantize(options: _Options) -> Quantize:
    return "4bit" if options.load_in_4bit else "8bit" if options.load_in_8bit else "none"
