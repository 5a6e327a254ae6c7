"""The `Trainer` of transformers, which records its recipe and nothing of how rows became tokens."""

from attribution.trainers.record import RunFiles, TrainerRecord


def read_record(run: RunFiles) -> TrainerRecord | None:
    if not run.arguments_file:
        return None
    return TrainerRecord("the Trainer", run.arguments_file, arguments=run.arguments)
