"""Brief training of a temporary adapter on a schedule."""

from collections.abc import Iterator
from contextlib import contextmanager

from attribution.causes.replay.objective import weigh_rows
from attribution.causes.replay.schedule import Schedule
from attribution.core.progress import Advance
from attribution.gradients.temporary_lora import TemporaryLora
from attribution.models.language_model import LanguageModel
from attribution.ranking.settings import ReplaySettings


@contextmanager
def replaying(
    base: LanguageModel, schedule: Schedule, settings: ReplaySettings, advance: Advance
) -> Iterator[Iterator[int]]:
    """Puts a new adapter on the base. Each item trains it for an epoch, and is the tokens so far."""
    lora = TemporaryLora(base, settings.rank, lowest_block=len(base.blocks) // 3)
    peak = settings.learning_rate_by_width / base.config.hidden_size

    def epochs() -> Iterator[int]:
        done = tokens = 0
        for epoch in schedule.epochs:
            for rows in epoch:
                sequences = weigh_rows(rows, base, lora, settings.beta)
                lora.step(sequences, peak * min(1.0, 2 * (1 - done / schedule.steps)))
                done, tokens = done + 1, tokens + sum(map(len, sequences))
                advance(1)
            yield tokens

    with lora.applied():
        yield epochs()
