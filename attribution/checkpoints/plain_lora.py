"""Which adapters are plain LoRA, and so can be scaled in place of being merged."""

from attribution.checkpoints.checkpoint import Checkpoint
from attribution.checkpoints.weights import shapes

# Other initialisations, such as PiSSA's, take the adapter's starting value out of the base weights.
STARTS_FROM_BASE = (True, False, "gaussian", "eva", "orthogonal")
NOT_PLAIN_LORA = (
    "use_dora",
    "use_bdlora",
    "arrow_config",
    "alora_invocation_tokens",
    "trainable_token_indices",
    "layer_replication",
    "kasa_config",
)


def is_plain_lora(adapter: Checkpoint) -> bool:
    config = adapter.config
    return (
        config.get("peft_type") == "LORA"
        and config.get("init_lora_weights", True) in STARTS_FROM_BASE
        and not any(map(config.get, NOT_PLAIN_LORA))
    )


def has_only_factors(adapter: Checkpoint) -> bool:
    return all(key.endswith(("lora_A.weight", "lora_B.weight")) for key in shapes(adapter.weight_files[0]))
