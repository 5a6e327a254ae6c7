"""Finds the record of the run that made a model."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from attribution.checkpoints.checkpoint import saved_steps, with_run_folder
from attribution.core.errors import InputError
from attribution.trainers.pickled_arguments import read_arguments
from attribution.trainers.readers import READERS
from attribution.trainers.record import RunFiles, TrainerRecord

ARGUMENTS_FILE = "training_args.bin"


def find_record(
    folder: Path,
    first_row: Mapping[str, Any] | None = None,
    config_file: Path | None = None,
    load_tokenizer: Callable[[], Any] = lambda: None,
) -> TrainerRecord | None:
    """From the model's folder, and from `config_file` if the trainer's own configuration is elsewhere."""
    saved = find_run_file(folder, ARGUMENTS_FILE)
    name, arguments = read_arguments(saved) if saved else ("", {})
    run = RunFiles(
        tuple(with_run_folder(folder)), saved, name, arguments, config_file, first_row or {}, load_tokenizer
    )
    record = next(filter(None, (read(run) for read in READERS)), None)
    if config_file and (not record or record.source != config_file):
        raise InputError(
            f"{config_file} is not a configuration of LLaMA-Factory or axolotl. "
            "Give the YAML file that training was started with."
        )
    return record


def tokens_per_epoch(folder: Path) -> float | None:
    """As the trainer counted them, if it did, and if it got through enough of the data to tell."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        if state := find_run_file(folder, "trainer_state.json"):
            last = [log for log in json.loads(state.read_bytes())["log_history"] if log.get("num_tokens")][-1]
            return last["num_tokens"] / last["epoch"] if last["epoch"] >= 0.5 else None
    return None


def find_run_file(folder: Path, name: str) -> Path | None:
    """Some files are saved with the final model, some only with its checkpoints."""
    places = [*with_run_folder(folder), *reversed(saved_steps(folder))]
    return next((place / name for place in places if (place / name).is_file()), None)
