"""Every number that decides a ranking or an accusation. A run stores them."""

from importlib.resources import files

from pydantic import Field

from attribution.behaviour.trigger_search import TriggerSettings
from attribution.behaviour.wordings import WordingSettings
from attribution.core.frozen import Frozen

Weights = dict[str, float]
"""Of a linear model, by feature."""


class Calibration(Frozen):
    """Fitted on planted behaviours by `python -m benchmarks.calibration`."""

    signals: Weights
    extent: Weights
    corroboration: Weights
    presence: Weights

    @classmethod
    def shipped(cls) -> "Calibration":
        return cls.model_validate_json((files(__package__) / "calibration.json").read_bytes())


class RankingSettings(Frozen):
    calibration: Calibration = Field(default_factory=Calibration.shipped)
    trigger: TriggerSettings = TriggerSettings()
    wordings: WordingSettings = WordingSettings()

    searched_share: float = 2 / 3
    """Of the shortlist, for the report's own queries. The rest is for searching outward from the leaders."""
    text_weight: float = 0.5
    """Beside the gradient score, in the order of reading. From a grid on two planted cases."""
    read_first: int = 64
    read_at_once: int = 32
    patience: int = 64
    """Reading stops after this many documents in which it found nothing."""
    read_at_most: int = 4096
    background_documents: int = 32
    """Of the reference documents. They say what an ordinary document scores."""
    background_tokens: int = 256
    background_prompt_tokens: int = 1024
    """The first of a reply, and the last of a prompt. At 8B, these take up to 3 GB."""

    ridge: float = 0.5
    """The penalty of the regressions on unit vectors."""

    accuse_above: float = 0.7
    accuse_above_with_one_example: float = 0.85
    """One example has no others to agree with, and look-alikes reached 0.82 in the tuning cases."""
    clear_below: float = 0.3
    """Between this and `accuse_above`, the chance that a cause is here is too near even to act on."""
    one_example_above: float = 0.97
    """Examples this alike in meaning reword one prompt, and count as one."""
    narrow_above: float = 0.8
    """Examples this alike do not show how far a behaviour reaches, so they clear no document."""
    related_share: float = 0.6
    """A related document's `lesson_score` is this far from an ordinary document's to the leaders'."""
    least_related: float = 0.25
    """Below this `lesson_score`, replies share little but their style."""
    neighbours: int = 8
    """Of each document, in the graph that causes are grouped on."""
    least_separation: float = 0.85
    """The cohesion at which two groups of documents are separate causes."""
    least_reference: int = 20
    """With fewer documents than this to compare with, nothing can be told."""
