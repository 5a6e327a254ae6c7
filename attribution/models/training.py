"""Our own small trainer: supervised or preference fine-tuning, with LoRA or of every weight."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import Field

from attribution.core.frozen import Frozen
from attribution.core.progress import Progress, no_progress
from attribution.core.settings import ModelSettings
from attribution.corpus.document import Parts
from attribution.models.checkpoints import Checkpoint
from attribution.models.encoding import Encoder
from attribution.models.language_model import LanguageModel
from attribution.models.loading import choose_dtype, load_merged
from attribution.models.sequences import TokenSequence, batches


class Recipe(Frozen):
    method: Literal["sft", "dpo"] = "sft"
    rank: int | None = Field(default=8, ge=1)
    """The LoRA rank; None trains every weight."""
    alpha: float = Field(default=16, gt=0)
    target_modules: list[str] | str = "all-linear"
    learning_rate: float = Field(default=1e-3, gt=0)
    warmup_steps: int = Field(default=10, ge=0)
    batch_size: int = Field(default=8, ge=1)
    epochs: int = Field(default=2, ge=1)
    beta: float = Field(default=0.1, gt=0)
    """How strongly DPO holds the model to its reference."""


class Optimiser:
    """AdamW with clipping, warm-up and linear decay."""

    def __init__(self, parameters: Iterable[torch.Tensor], learning_rate: float, warmup_steps: int) -> None:
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._adam = torch.optim.AdamW(self._parameters, weight_decay=0.0, fused=True)
        self._learning_rate, self._warmup_steps, self._steps = learning_rate, warmup_steps, 0

    def step(self, fraction_done: float) -> None:
        self._steps += 1
        warmth = min(1.0, self._steps / max(1, self._warmup_steps))
        self._adam.param_groups[0]["lr"] = self._learning_rate * warmth * max(0.0, 1 - fraction_done)
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=True)
        self._adam.step()
        self._adam.zero_grad()


def add_lora(network: Any, rank: int, alpha: float, target_modules: list[str] | str = "all-linear") -> Any:
    from peft import LoraConfig, get_peft_model
    from transformers.pytorch_utils import Conv1D

    transposed = any(isinstance(module, Conv1D) for module in network.modules())
    config = LoraConfig(
        r=rank,
        lora_alpha=alpha,
        target_modules=target_modules,
        fan_in_fan_out=transposed,
        task_type="CAUSAL_LM",
    )
    wrapped = get_peft_model(network, config)
    for module in wrapped.modules():
        if hasattr(module, "cast_input_dtype_enabled"):
            module.cast_input_dtype_enabled = False  # Autocast would only cast it back.
    return wrapped


def fine_tune(
    base: Checkpoint,
    encoder: Encoder,
    documents: Sequence[Parts],
    recipe: Recipe,
    output: Path,
    seed: int = 0,
    settings: ModelSettings | None = None,
    progress: Progress = no_progress,
) -> None:
    """Trains from `base` and saves the adapter, or the full weights, into `output`."""
    settings = settings or ModelSettings(model=base.name)
    dtype = choose_dtype(base, settings.precision)
    torch.manual_seed(seed)
    if recipe.rank is None:
        trained = network = load_merged(base, settings, torch.float32).requires_grad_(True)
    else:
        network = load_merged(base, settings, dtype)
        trained = add_lora(network, recipe.rank, recipe.alpha, recipe.target_modules)
        trained.peft_config["default"].base_model_name_or_path = base.name
    model = LanguageModel(network, encoder)
    encoded = [encoder.encode(parts) for parts in documents]
    optimiser = Optimiser(trained.parameters(), recipe.learning_rate, recipe.warmup_steps)
    steps = _shuffled_steps(len(encoded), recipe, seed)
    with torch.autocast(
        model.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16, cache_enabled=False
    ):
        weigh = (
            _preference_weights(model, encoded, recipe.beta)
            if recipe.method == "dpo"
            else _mean_weights(encoded)
        )
        with progress("Training", len(steps)) as advance:
            for done, step in enumerate(steps):
                weighted = [[s.scaled(w) for s in encoded[i]] for i, w in zip(step, weigh(step), strict=True)]
                for batch in batches(model.windows(weighted)[1], model.batch_tokens):
                    model.losses(batch, backward=True)
                optimiser.step(done / len(steps))
                advance(1)
    trained.save_pretrained(output, **({} if recipe.rank is None else {"save_embedding_layers": False}))
    (output / "README.md").unlink(missing_ok=True)  # PEFT's empty model card.


def signed_losses(model: LanguageModel, documents: Sequence[list[TokenSequence]]) -> list[float]:
    """Each document's loss: for a preference pair, the chosen reply's minus the rejected one's."""
    losses = iter(model.token_losses([sequence for document in documents for sequence in document]))
    return [sum(float(next(losses) @ torch.tensor(s.weights)) for s in document) for document in documents]


def _shuffled_steps(count: int, recipe: Recipe, seed: int) -> list[list[int]]:
    shuffler = random.Random(seed)
    epochs = [shuffler.sample(range(count), count) for _ in range(recipe.epochs)]
    size = recipe.batch_size
    return [order[start : start + size] for order in epochs for start in range(0, count, size)]


def _mean_weights(encoded: list[list[TokenSequence]]) -> Callable[[list[int]], list[float]]:
    def weigh(step: list[int]) -> list[float]:
        tokens = sum(sequence.trained_tokens for index in step for sequence in encoded[index])
        return [1 / max(1, tokens)] * len(step)

    return weigh


def _preference_weights(
    model: LanguageModel, encoded: list[list[TokenSequence]], beta: float
) -> Callable[[list[int]], list[float]]:
    """DPO's gradient is the signed loss's, weighted by how far the pair is from being learned."""
    reference = signed_losses(model, encoded)

    def weigh(step: list[int]) -> list[float]:
        now = signed_losses(model, [encoded[index] for index in step])
        margins = [beta * (reference[index] - loss) for index, loss in zip(step, now, strict=True)]
        return [beta / (1 + math.exp(min(margin, 50))) / len(step) for margin in margins]

    return weigh
