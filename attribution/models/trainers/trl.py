"""TRL, which saves its whole configuration in `training_args.bin`."""

import re

from attribution.models.trainers.record import RunFiles, TrainerRecord


def read_record(run: RunFiles) -> TrainerRecord | None:
    found = re.search(r"(SFT|DPO|KTO)Config$", run.arguments_class)
    if not found or not run.arguments_file:
        return None
    return TrainerRecord(
        f"TRL's {found[1]}Trainer",
        run.arguments_file,
        "trl",
        method=found[1].lower(),
        arguments=run.arguments,
    )
