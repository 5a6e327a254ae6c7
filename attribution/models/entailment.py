"""A cross-encoder that says whether one text follows from another."""

from collections.abc import Sequence

import numpy as np

from attribution.checkpoints.checkpoint import find_folder
from attribution.core.devices import announce, best_device
from attribution.core.errors import InputError, first_line
from attribution.models.halving import halving_passes
from attribution.models.loading import LOADING_ERRORS

MAX_TOKENS = 256
PAIRS_AT_ONCE = 32
NO_ROOM = "The GPU has no room left for the reader. Free some."
REMEDY = "Give --reader a model that tells entailment from contradiction, or `none`."


class EntailmentReader:
    def __init__(self, name: str, remedy: str = REMEDY) -> None:
        from sentence_transformers import CrossEncoder

        try:
            self._model = CrossEncoder(
                str(find_folder(name)),
                device=str(best_device()),
                max_length=MAX_TOKENS,
                model_kwargs={"use_safetensors": True, "use_kernels": False},
            )
        except (*LOADING_ERRORS, InputError) as error:
            raise InputError(f"{name} cannot be loaded ({first_line(error)}). {remedy}") from error
        self._labels = {label.lower(): number for number, label in self._model.config.id2label.items()}
        if not {"entailment", "contradiction"} <= self._labels.keys():
            raise InputError(f"{name} has the labels {', '.join(self._labels)}. {remedy}")
        announce("The reader", self._model)

    def log_odds(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """The log-odds that each pair's texts mean the same: the mean over both directions."""
        odds = self.one_way_log_odds([*pairs, *(pair[::-1] for pair in pairs)])
        return np.reshape(odds, (2, -1)).mean(0).tolist()

    def one_way_log_odds(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """The log-odds that each pair's first text entails the second, rather than contradicts it."""

        def read(indices: list[int]) -> list[float]:
            chosen, size = [pairs[index] for index in indices], min(PAIRS_AT_ONCE, len(indices))
            logits = self._model.predict(chosen, batch_size=size, show_progress_bar=False)
            return (logits[:, self._labels["entailment"]] - logits[:, self._labels["contradiction"]]).tolist()

        # All at once to begin with, since `predict` sorts them by length.
        passes = halving_passes([1] * len(pairs), len(pairs), read, refusal=NO_ROOM)
        return [odds for _, batch in passes for odds in batch]
