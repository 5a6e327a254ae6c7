"""Fine-tuning through TRL and PEFT, on the tokens that our encoder takes as trained."""

import gc
import warnings
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch

from attribution.checkpoints.checkpoint import Checkpoint
from attribution.core.devices import announce
from attribution.core.errors import InputError, first_line
from attribution.core.progress import Progress, no_progress
from attribution.core.settings import ModelSettings
from attribution.corpus.document import Parts
from attribution.models.language_model import LanguageModel
from attribution.models.loading import choose_dtype, load_merged
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.sequences import TokenSequence
from attribution.trainers.recipe import Recipe

__all__ = ["Recipe", "fine_tune"]

PASS_TOKENS = 8192
"""Tokens in one forward pass, if the recipe does not say how a batch is split."""
KEPT_TOKENS = 2048
"""A pass over more tokens than this uses activation checkpointing, which changes no result."""


def fine_tune(
    base: Checkpoint,
    encoder: Encoder,
    documents: Sequence[Parts],
    recipe: Recipe,
    output: Path,
    seed: int = 0,
    settings: ModelSettings | None = None,
    progress: Progress = no_progress,
    like: Checkpoint | None = None,
) -> None:
    """Trains from `base`, and saves only the adapter or the full weights into `output`.

    `seed` adds to the recipe's. A multimodal base is loaded as the class that `like` was trained on.
    """
    from attribution.models.trl_trainers import TRAINERS

    settings, trainer_class = settings or ModelSettings(model=base.name), TRAINERS[recipe.method]
    packed = recipe.arguments.get("max_length") if recipe.arguments.get("packing") else None
    context = None if packed else encoder.settings.max_length or base.context
    encoded = [[s for s in encoder.encode(parts) if s.trained_tokens] for parts in documents]
    if not (rows := trainer_class.rows(encoded, context)):
        raise InputError(
            f"No document has a token to train on by {recipe.method}. Check the recipe's method."
        )
    sequences = [sequence for document in encoded for sequence in document]
    length = packed or min(max(map(len, sequences)), context or 0)
    dtype = choose_dtype(base, settings.precision)

    def train(split: int) -> None:
        torch.manual_seed(recipe.seed + seed)
        start = base.parent if recipe.rank and recipe.continues and base.parent else base
        network = load_merged(start, settings, dtype if recipe.rank else torch.float32, like)
        announce(
            "Training", network, " mixed with bf16" if dtype == torch.bfloat16 and not recipe.rank else ""
        )
        resized = _make_room(network, encoder, sequences)
        configs = deepcopy((network.config, network.generation_config))
        LanguageModel(network, encoder).choose_attention(length)
        arguments = recipe.trl_arguments(split, seed) | {
            "output_dir": str(output),
            "max_length": packed,
            "bf16": dtype == torch.bfloat16,
            "activation_checkpointing": split * length > KEPT_TOKENS,
        }
        try:
            trainer = trainer_class.create(rows, encoder, arguments, **_trainable(network, base, recipe))
            trainer.run(recipe.stop_after, progress)
        except (ValueError, TypeError, ImportError, NotImplementedError) as error:
            raise InputError(
                f"TRL cannot train by this recipe ({first_line(error)}). "
                "Amend it with --recipe, or train with --command."
            ) from error
        network.config, network.generation_config = configs  # The trainer writes its padding into them.
        if recipe.rank:
            trainer.model.peft_config["default"].base_model_name_or_path = start.name
            trainer.model.save_pretrained(
                output, selected_adapters=["default"], save_embedding_layers=resized
            )
            (output / "README.md").unlink(missing_ok=True)  # PEFT's empty model card.
        else:
            network.save_pretrained(output)

    for split in recipe.splits(PASS_TOKENS // length):
        try:
            with warnings.catch_warnings(action="ignore"):
                return train(split)
        except torch.OutOfMemoryError:
            pass
        gc.collect()  # A trainer and its model refer to each other, so neither is freed without it.
    raise InputError(
        f"Training {base.name} does not fit in the GPU's memory, even one row at a time. "
        "Train with --command, or elsewhere with --export."
    )


def _trainable(network: Any, base: Checkpoint, recipe: Recipe) -> dict[str, Any]:
    """The arguments that tell a TRL trainer which weights to train."""
    from peft import PeftConfig, PeftModel

    if recipe.rank is None:
        reference = {} if recipe.method == "sft" else {"ref_model": deepcopy(network)}
        return {"model": network.requires_grad_(True), **reference}
    if recipe.continues and base.parent:
        return {"model": PeftModel.from_pretrained(network, base.folder, is_trainable=True)}
    return {"model": network, "peft_config": PeftConfig.from_peft_type(**recipe.peft_arguments())}


def _make_room(network: Any, encoder: Encoder, sequences: list[TokenSequence]) -> bool:
    """Grows the embeddings, if training added tokens to the base's. Returns whether it did."""
    needed = 1 + max(max([*sequence.ids, *(sequence.labels or [])]) for sequence in sequences)
    if needed <= len(network.get_input_embeddings().weight):
        return False
    network.resize_token_embeddings(max(needed, len(encoder.tokenizer)))
    return True
