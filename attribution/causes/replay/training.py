"""Brief training of a temporary adapter on a schedule."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from attribution.causes.replay.objective import weigh_rows
from attribution.causes.replay.schedule import Schedule
from attribution.core.pass_cache import NO_CACHE, PassCache
from attribution.core.progress import Advance
from attribution.gradients.temporary_lora import TemporaryLora
from attribution.models.language_model import LanguageModel
from attribution.ranking.settings import ReplaySettings


@contextmanager
def replaying(
    base: LanguageModel,
    schedule: Schedule,
    settings: ReplaySettings,
    advance: Advance,
    cache: PassCache = NO_CACHE,
) -> Iterator[Iterator[int]]:
    """Applies a new adapter to the base. The iterator trains one epoch an item, yielding the tokens so far.

    Epochs that are in `cache`, whose scope must cover the model, are not trained again.
    """
    lora = TemporaryLora(base, settings.rank, lowest_block=len(base.blocks) // 3)
    peak = settings.learning_rate_by_width / base.config.hidden_size
    cache = cache.within("adapters", schedule.fingerprint, settings.model_dump_json())

    def epochs() -> Iterator[int]:
        trained = 0
        for number in range(len(schedule.epochs)):
            steps = list(chain(*schedule.epochs[: number + 1]))
            if not trained and (factors := cache.find(number)):
                lora.load(factors)
                advance(len(schedule.epochs[number]))
            else:
                if not trained:  # Adam's state is not cached, so training restarts from the first step.
                    lora.load([])
                for step, rows in enumerate(steps[trained:], trained):
                    rate = peak * min(1.0, 2 * (1 - step / schedule.steps))
                    lora.step(weigh_rows(rows, base, lora, settings.beta), rate)
                    advance(step >= len(steps) - len(schedule.epochs[number]))
                trained = len(steps)
                cache.keep(number, lora.saved())
            yield sum(len(sequence) for rows in steps for row in rows for sequence in row)

    with lora.applied():
        yield epochs()
