"""TRL, which saves its whole configuration in `training_args.bin`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from attribution.checkpoints.checkpoint import ADAPTER_CONFIG
from attribution.corpus.messages import as_messages
from attribution.trainers.record import RunFiles, TrainerRecord

CHAT_COLUMNS = {"messages", "conversations", "input_ids"}
UNFOLLOWED = {
    "max_prompt_length": "cut prompts apart from their replies",
    "max_completion_length": "cut replies apart from their prompts",
    "ld_alpha": "weighed the end of a long reply less",
    "rpo_alpha": "added a supervised loss on the chosen reply",
}


def read_record(run: RunFiles) -> TrainerRecord | None:
    found = re.search(r"(SFT|DPO|KTO|ORPO|CPO)Config$", run.arguments_class)
    if not found or not run.arguments_file:
        return None
    name, method, row = f"TRL's {found[1]}Trainer", found[1].lower(), run.first_row
    if row and method != "sft" and not any(_is_preference(key) for key in row):
        unfit = f"{name} saved this model, and the corpus holds no preferences. Is it this stage's data?"
        return TrainerRecord(name, run.arguments_file, method=method, notices=(unfit,))
    text_field = run.arguments.get("dataset_text_field") or "text"
    return TrainerRecord(
        name,
        run.arguments_file,
        trainer="trl" if method == "sft" or not row or {"rejected", "label"} & row.keys() else None,
        loss=_mask(run, method) | _length(run.arguments),
        columns={"text": text_field} if text_field != "text" and _reads_text(row, text_field) else {},
        base=_start(run),
        method=method,
        arguments=run.arguments,
        notices=tuple(_unfollowed(run, method)),
    )


def _is_preference(column: str) -> bool:
    return bool(re.search("rejected|preferred|label$|kto", column.lower()))


def _is_readable(run: RunFiles, method: str) -> bool:
    """Whether TRL could train on such a row as it stands."""
    columns = run.first_row.keys()
    if method != "sft":
        is_pair = {"chosen", "rejected"} <= columns and not {"question", "instruction", "input"} & columns
        return is_pair or {"prompt", "chosen"} <= columns or {"prompt", "completion", "label"} <= columns
    if "prompt" in columns:
        return "completion" in columns
    return bool({run.arguments.get("dataset_text_field") or "text", *CHAT_COLUMNS} & columns)


def _reads_text(row: Any, text_field: str) -> bool:
    return text_field in row and not ({"prompt", *CHAT_COLUMNS} & row.keys())


def _mask(run: RunFiles, method: str) -> dict[str, Any]:
    """TRL tells the shape of the data from its first row, and so does this."""
    arguments, row = run.arguments, run.first_row
    has_completions = {"prompt", "completion"} <= row.keys()
    completion_only = method != "sft" or (
        has_completions and arguments.get("completion_only_loss") is not False
    )
    reply = row.get("completion" if has_completions else "chosen") if _is_readable(run, method) else None
    mask: dict[str, Any] = {
        "train_on": "completion" if completion_only else "all",
        "raw_completions": isinstance(reply, str) and not as_messages(reply),
        "always_ends": not _is_unsloth(run),  # It prepares text itself, and removes a second start token.
        "written_arguments": True,
    }
    if arguments.get("assistant_only_loss"):
        is_whole_chat = "prompt" not in row
        mask |= {"generation_markers": True} | ({"train_on": "assistant"} if is_whole_chat else {})
        if template := _training_template(run):
            mask["chat_template"] = template
    return mask


def _is_unsloth(run: RunFiles) -> bool:
    """It wraps TRL's configuration in a class of its own, and marks the adapters that it saves."""
    config = run.folders[0] / ADAPTER_CONFIG
    is_marked = config.is_file() and b'"unsloth_fixed"' in config.read_bytes()
    return is_marked or "unsloth" in run.arguments_class.lower()


def _starts_twice(run: RunFiles) -> bool:
    text_field = run.arguments.get("dataset_text_field") or "text"
    text = run.first_row[text_field] if _reads_text(run.first_row, text_field) else None
    # Every start token is a tag, and the tokenizer is slow to load.
    if (
        not isinstance(text, str)
        or not text.startswith(("<", "["))
        or not (tokenizer := run.load_tokenizer())
    ):
        return False
    return tokenizer.encode(text[:200])[:2] == [tokenizer.bos_token_id] * 2


def _training_template(run: RunFiles) -> str | None:
    """The template with generation markers that TRL swaps in for one that it knows."""
    from trl.chat_template_utils import get_training_chat_template

    try:
        return get_training_chat_template(run.load_tokenizer(), require_prefix_preservation=False)
    except ValueError:  # It knows none, so training found a way of its own.
        return None


def _length(arguments: Any) -> dict[str, Any]:
    length = arguments.get("max_length") or arguments.get("max_seq_length")
    is_split = arguments.get("packing") and not _packs_whole_rows(arguments)
    if not length or is_split or (arguments.get("dataset_kwargs") or {}).get("skip_prepare_dataset"):
        return {"max_length": None}
    keeps_end = arguments.get("truncation_mode") == "keep_end" and not arguments.get("packing")
    return {"max_length": length, "overlong": "keep_end" if keeps_end else "keep_start"}


def _packs_whole_rows(arguments: Any) -> bool:
    return arguments.get("packing_strategy") in ("bfd", "ffd")


def _start(run: RunFiles) -> str | None:
    """An adapter that training continued is saved beside it. Full weights name theirs in the model card."""
    if (run.folders[0] / ADAPTER_CONFIG).exists():
        references = (folder / "ref" for folder in run.folders)
        return next((str(path) for path in references if (path / ADAPTER_CONFIG).exists()), None)
    return next(filter(None, (_base_on_card(folder / "README.md") for folder in run.folders)), None)


def _base_on_card(card: Path) -> str | None:
    with suppress(OSError, ValueError, yaml.YAMLError, AttributeError, StopIteration):
        base = next(yaml.safe_load_all(card.read_bytes())).get("base_model")
        return base if isinstance(base, str) else None
    return None


def _unfollowed(run: RunFiles, method: str) -> Iterator[str]:
    arguments, row = run.arguments, run.first_row
    if row and not _is_readable(run, method):
        yield (
            "TRL cannot read these columns, so the training script reshaped them. They are taken as a chat. "
            "If it did otherwise, give --chat-template and --train-on."
        )
    if method == "sft" and _is_unsloth(run):
        yield (
            "Unsloth trained this model. If its script masked the prompts with train_on_responses_only, "
            "which leaves no record, give --train-on assistant."
        )
    elif method == "sft" and _starts_twice(run):
        yield (
            "The text begins with the start token and the tokenizer adds another, so training saw it twice. "
            "That is followed here. To train as the model is used, remove it from the text."
        )
    if arguments.get("packing") and not _packs_whole_rows(arguments):
        yield "Packing split rows between sequences. Each is read whole, and without its neighbours."
    for option, effect in UNFOLLOWED.items():
        if arguments.get(option) is not None:
            yield f"Training {effect} ({option}), which is not followed. Its prepared tokens are exact."
    if method in ("orpo", "cpo"):
        yield f"{method.upper()} adds a supervised loss to the preference. Only the preference is attributed."
