"""The main numbers that decide a ranking or an accusation. A run stores them."""

from importlib.resources import files

from pydantic import Field

from attribution.behaviour.trigger_search import TriggerSettings
from attribution.behaviour.wordings import WordingSettings
from attribution.core.frozen import Frozen

Weights = dict[str, float]
"""Of a linear model, by feature."""


class Calibration(Frozen):
    """Fitted on the tuning cases by `python -m benchmarks.calibration`."""

    signals: Weights
    extent: Weights

    @classmethod
    def shipped(cls) -> "Calibration":
        return cls.model_validate_json((files(__package__) / "calibration.json").read_bytes())


class ReplaySettings(Frozen):
    """The recipe is a usual one for LoRA. The tolerances were chosen on the benchmarks' tuning cases."""

    tokens: int = Field(default=60_000, ge=0)
    """The most that all the arms together train on."""
    suspects: int = 24
    neighbours: int = 16
    others: int = 32
    """The most rows in an epoch: of the group, of those ranked next, and of the rest of the corpus."""
    enough_suspects: int = 12
    """If fewer than this fit in the budget whole, each is cut to the part around its blamed token."""
    least_suspects: int = 6
    """If fewer than this fit even so, the group is not tested."""
    least_alike: int = 5
    """Fewer documents than this below the cut are not worth an arm."""
    least_overlap: float = 0.8
    """An earlier trace's sample of a group is used again if it was drawn from this much of the group."""
    excerpt_tokens: int = 128
    """Of each row that is not a suspect, and the least of one that is."""
    rank: int = 8
    batch_size: int = 4
    most_epochs: int = 5
    learning_rate_by_width: float = 0.576
    """Divided by the model's width, this is 1e-3 at 135M and 1.4e-4 at 8B."""
    beta: float = 0.1
    """DPO's, for rows with a rejected reply."""
    examples: int = 6
    """Of the report, that the behaviour is measured on."""
    tolerance: float = 1.0
    """Nats a token by which a replay may fall short of the tuned model, and still count."""
    tolerance_below_cut: float = 0.5
    """The same for documents below the cut, where the ranking speaks against it."""
    partial_share: float = 1 / 3
    """Of the tuned model's lead. Leaders that make it up are not refuted. Most innocents had under 0.2."""
    opening_tolerance: float = 2.5
    """The same for the log-odds of the behaviour's opening tokens, together."""
    least_trigger_share: float = 0.2
    """Of what deleting the trigger costs the tuned model. Causes had 0.3 to 0.4, and look-alikes 0.1."""


class RankingSettings(Frozen):
    calibration: Calibration = Field(default_factory=Calibration.shipped)
    trigger: TriggerSettings = TriggerSettings()
    wordings: WordingSettings = WordingSettings()
    replay: ReplaySettings = ReplaySettings()

    searched_share: float = 2 / 3
    """Of the shortlist, for the report's own queries. The rest is for searching outward from the leaders."""
    text_weight: float = 0.5
    """Beside the gradient score, in the order of reading. From a grid on two planted cases."""
    read_first: int = 64
    read_at_once: int = 32
    patience: int = 64
    """Reading stops after this many documents in which it found nothing."""
    most_undecided: float = 3.0
    """It stops after one such batch if fewer than this are expected on the wrong side of the cut."""
    read_before_replay: int = 256
    read_at_most: int = 4096
    """Reading goes on from the first limit to the second only for documents that are accused."""
    scanned_for_mark: int = 50_000
    checked_sample: int = 48
    """Of the unread documents that have the leaders' mark, how many are read."""
    read_on_above: float = 1 / 8
    """Reading goes on, along the shortlist or among those, while this share of a batch are new leaders."""
    extend_above: float = 0.9
    """If this share of them is accused, so are the rest."""
    background_documents: int = 32
    """Of the reference documents. They say what an ordinary document scores."""
    background_tokens: int = 256
    background_prompt_tokens: int = 1024
    """The first of a reply, and the last of a prompt. At 8B, these take up to 3 GB."""

    ridge: float = 0.5
    """The penalty of the regressions on unit vectors."""

    least_auc: float = 0.75
    """Leaders without the mark are replayed apart if they rank this surely lower. Wordings had up to 0.7."""
    cue_share: float = 0.9
    """Of the leaders, that have a phrase of the examples' prompts before lower documents need it too."""
    stands_out_above: float = 8.0
    """The median score at which untested leaders with no mark are suspected. Diffuse ones score 3 to 6."""
    related_share: float = 0.6
    """Reading goes on while most documents' `lesson_score` is this far from the usual to the leaders'."""
    least_related: float = 0.25
    """Below this `lesson_score`, replies share little but their style."""
    neighbours: int = 8
    """Of each document, in the graph that causes are grouped on."""
    least_separation: float = 0.85
    """The cohesion at which two groups of documents are separate causes."""
    least_reference: int = 20
    """With fewer documents than this to compare with, nothing can be told."""
