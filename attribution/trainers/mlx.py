"""mlx-lm, which saves its options as the adapter's configuration."""

from attribution.checkpoints.foreign_adapters import is_mlx_adapter
from attribution.checkpoints.weights import ADAPTER_CONFIG
from attribution.trainers import configs
from attribution.trainers.configs import Config, read_start
from attribution.trainers.record import RunFiles, TrainerRecord

_RECIPE = {
    "learning_rate": "learning_rate",
    "max_steps": "iters",
    "per_device_train_batch_size": "batch_size",
    "seed": "seed",
}
_UNFOLLOWED = {"resume_adapter_file": "the base is taken as where training started"}


class _Options(Config):
    mask_prompt: bool = False
    max_seq_length: int = 2048


def read_record(run: RunFiles) -> TrainerRecord | None:
    if run.config_file or not is_mlx_adapter(run.folders[0]):
        return None
    path = run.folders[0] / ADAPTER_CONFIG
    options = configs.validated(_Options, configs.parse(read_start(path), path), path)
    return TrainerRecord(
        "mlx-lm",
        path,
        loss={"train_on": "last" if options.mask_prompt else "all", "max_length": options.max_seq_length},
        method="sft",
        arguments=options.renamed(_RECIPE) | {"lr_scheduler_type": "constant"},
        notices=tuple(options.unfollowed(_UNFOLLOWED)),
    )
