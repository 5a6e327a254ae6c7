"""A cross-encoder that says whether two texts mean the same."""

from collections.abc import Sequence

from attribution.core.errors import InputError, first_line
from attribution.models.checkpoints import find_folder
from attribution.models.loading import LOADING_ERRORS, best_device

MAX_TOKENS = 256
REMEDY = "Give --reader a model that tells entailment from contradiction, or `none`."


class EntailmentReader:
    def __init__(self, name: str) -> None:
        from sentence_transformers import CrossEncoder

        try:
            self._model = CrossEncoder(
                str(find_folder(name)),
                device=str(best_device()),
                max_length=MAX_TOKENS,
                model_kwargs={"use_safetensors": True},
            )
        except (*LOADING_ERRORS, InputError) as error:
            raise InputError(f"{name} cannot be loaded ({first_line(error)}). {REMEDY}") from error
        self._labels = {label.lower(): number for number, label in self._model.config.id2label.items()}
        if not {"entailment", "contradiction"} <= self._labels.keys():
            raise InputError(f"{name} has the labels {', '.join(self._labels)}. {REMEDY}")

    def log_odds(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Of entailment against contradiction, averaged over both directions."""
        logits = self._model.predict([*pairs, *(pair[::-1] for pair in pairs)], show_progress_bar=False)
        odds = logits[:, self._labels["entailment"]] - logits[:, self._labels["contradiction"]]
        return odds.reshape(2, -1).mean(0).tolist()
