"""A cross-encoder that says whether one text follows from another."""

from collections.abc import Sequence

import numpy as np

from attribution.core.errors import InputError, first_line
from attribution.models.checkpoints import find_folder
from attribution.models.loading import LOADING_ERRORS, best_device

MAX_TOKENS = 256
REMEDY = "Give --reader a model that tells entailment from contradiction, or `none`."


class EntailmentReader:
    def __init__(self, name: str, remedy: str = REMEDY) -> None:
        from sentence_transformers import CrossEncoder

        try:
            self._model = CrossEncoder(
                str(find_folder(name)),
                device=str(best_device()),
                max_length=MAX_TOKENS,
                model_kwargs={"use_safetensors": True},
            )
        except (*LOADING_ERRORS, InputError) as error:
            raise InputError(f"{name} cannot be loaded ({first_line(error)}). {remedy}") from error
        self._labels = {label.lower(): number for number, label in self._model.config.id2label.items()}
        if not {"entailment", "contradiction"} <= self._labels.keys():
            raise InputError(f"{name} has the labels {', '.join(self._labels)}. {remedy}")

    def log_odds(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """That two texts mean the same: the mean over both directions."""
        odds = self.one_way_log_odds([*pairs, *(pair[::-1] for pair in pairs)])
        return np.reshape(odds, (2, -1)).mean(0).tolist()

    def one_way_log_odds(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """That the first text entails the second, against that it contradicts it."""
        logits = self._model.predict(list(pairs), show_progress_bar=False)
        return (logits[:, self._labels["entailment"]] - logits[:, self._labels["contradiction"]]).tolist()
