"""How a model is trained, in the terms of a recipe file, and what those are in TRL's and PEFT's."""

from copy import deepcopy
from typing import Any, Literal

from pydantic import Field, field_validator

from attribution.core.frozen import Frozen

Method = Literal["sft", "dpo", "kto"]

_ANY_METHOD = {
    *("lr_scheduler_type", "lr_scheduler_kwargs", "optim", "optim_args", "weight_decay", "max_grad_norm"),
    *("adam_beta1", "adam_beta2", "adam_epsilon", "neftune_noise_alpha", "router_aux_loss_coef"),
    *("data_seed", "dataloader_drop_last", "loss_type"),
}
_REFERENCE = {"disable_dropout", "sync_ref_model", "ref_model_mixup_alpha", "ref_model_sync_steps"}
ARGUMENTS: dict[str, set[str]] = {
    "sft": {
        *_ANY_METHOD,
        *("label_smoothing_factor", "train_sampling_strategy", "shuffle_dataset"),
        *("packing", "packing_strategy", "max_length"),
    },
    "dpo": {
        *_ANY_METHOD,
        *_REFERENCE,
        *("label_smoothing", "loss_weights", "ld_alpha", "use_weighting", "discopop_tau"),
        *("f_divergence_type", "f_alpha_divergence_coef"),
    },
    "kto": {*_ANY_METHOD, *_REFERENCE, "desirable_weight", "undesirable_weight"},
}
"""The other arguments of TRL that shape training. None names a file, a host or code."""


class Recipe(Frozen):
    """Unless `arguments` differ: AdamW, no weight decay, clipping at 1, and linear warm-up and decay."""

    method: Method = "sft"
    rank: int | None = Field(default=8, ge=1)
    """The LoRA rank; None trains every weight."""
    alpha: float = Field(default=16, gt=0)
    target_modules: list[str] | str | None = "all-linear"
    adapter: dict[str, Any] = Field(default_factory=dict)
    """The rest of an `adapter_config.json`."""
    continues: bool = False
    """The base is an adapter, and is itself trained further."""
    learning_rate: float = Field(default=1e-3, gt=0)
    warmup_steps: float = Field(default=10, ge=0)
    """Below 1, a share of all the steps."""
    batch_size: int = Field(default=8, ge=1)
    """Rows in one step of the optimiser."""
    micro_batch_size: int | None = Field(default=None, ge=1)
    """The most rows in one forward pass."""
    epochs: float = Field(default=2, gt=0)
    steps: int | None = Field(default=None, ge=1)
    """The schedule's length, in place of `epochs`."""
    stop_after: int | None = Field(default=None, ge=1)
    """A step before the schedule's end, at which the model is saved."""
    beta: float = Field(default=0.1, gt=0)
    """How strongly DPO and KTO hold the model to its reference."""
    seed: int = Field(default=0, ge=0)
    arguments: dict[str, Any] = Field(default_factory=dict)
    """Any of `ARGUMENTS`."""

    @field_validator("arguments")
    @classmethod
    def _refuse_others(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        allowed = set().union(*ARGUMENTS.values())
        if unknown := sorted(arguments.keys() - allowed):
            raise ValueError(f"{unknown[0]} is none of {', '.join(sorted(allowed))}")
        return arguments

    def passes_over(self, documents: int) -> float | None:
        """About how often each document is seen. None if that depends on how they pack into rows."""
        if not (steps := self.stop_after or self.steps):
            return self.epochs
        return None if self.arguments.get("packing") else steps * self.batch_size / documents

    def splits(self, fitting: int) -> list[int]:
        """The rows in a pass that a batch divides into, most first. KTO compares two rows at the least."""
        least = 2 if self.method == "kto" else 1
        sizes = [size for size in range(self.batch_size, least - 1, -1) if self.batch_size % size == 0]
        return [size for size in sizes if size <= (self.micro_batch_size or fitting)] or sizes[-1:] or [1]

    def trl_arguments(self, split: int, seed: int) -> dict[str, Any]:
        data_seed = self.arguments.get("data_seed")
        return {
            **deepcopy(self.arguments),
            **({} if self.method == "sft" else {"beta": self.beta}),
            "learning_rate": self.learning_rate,
            "warmup_steps": self.warmup_steps,
            "per_device_train_batch_size": split,
            "gradient_accumulation_steps": self.batch_size // split,
            "num_train_epochs": self.epochs,
            "max_steps": self.steps or -1,
            "seed": self.seed + seed,
            "data_seed": None if data_seed is None else data_seed + seed,
        }

    def peft_arguments(self) -> dict[str, Any]:
        config: dict[str, Any] = {
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "target_modules": self.target_modules,
        }
        if self.adapter.get("peft_type", "LORA") == "LORA":
            config |= {"r": self.rank, "lora_alpha": self.alpha}
        return deepcopy(config | self.adapter)
