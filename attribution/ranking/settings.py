"""The main numbers that decide a ranking or an accusation. A run stores them."""

from importlib.resources import files

from pydantic import Field

from attribution.behaviour.trigger_search import TriggerSettings
from attribution.behaviour.wordings import WordingSettings
from attribution.core.frozen import Frozen

Weights = dict[str, float]
"""A linear model's weights, by feature name."""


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
    """The most tokens that all the arms together train on."""
    suspects: int = 24
    neighbours: int = 16
    others: int = 32
    """The most rows in an epoch: `suspects` from the group, `neighbours` ranked next, `others` random."""
    enough_suspects: int = 12
    """If fewer suspects than this fit the budget whole, each is cut to the part around its blamed token."""
    least_suspects: int = 6
    """If fewer suspects than this fit even when cut, the group is not tested."""
    least_alike: int = 5
    """The `alike` group is replayed only if it has at least this many documents."""
    least_overlap: float = 0.8
    """An earlier trace's sample of a group is used again if it was drawn from this much of the group."""
    excerpt_tokens: int = 128
    """The length that other rows are cut to, and the shortest that a suspect is cut to."""
    rank: int = 8
    batch_size: int = 4
    most_epochs: int = 5
    learning_rate_by_width: float = 0.576
    """Divided by the model's width, this is 1e-3 at 135M and 1.4e-4 at 8B."""
    beta: float = 0.1
    """DPO's beta, for rows with a rejected reply."""
    examples: int = 6
    """How many of the report's examples the behaviour is measured on."""
    tolerance: float = 1.0
    """Nats a token by which a replay may fall short of the tuned model, and still have come back."""
    tolerance_below_cut: float = 0.5
    """`tolerance` for the `alike` group. It is stricter, since the ranking put them below the cut."""
    partial_share: float = 1 / 3
    """The recovered share from which leaders "partly came back". Most innocent groups had under 0.2."""
    opening_tolerance: float = 2.5
    """Nats by which the log-odds of the behaviour's whole opening may fall short of the tuned model's."""
    least_trigger_share: float = 0.2
    """The least ratio of replayed to tuned `trigger.lost`. Causes had 0.3 to 0.4, and look-alikes 0.1."""


class RankingSettings(Frozen):
    calibration: Calibration = Field(default_factory=Calibration.shipped)
    trigger: TriggerSettings = TriggerSettings()
    wordings: WordingSettings = WordingSettings()
    replay: ReplaySettings = ReplaySettings()

    searched_share: float = 2 / 3
    """The share of the shortlist that the report's queries fill. Searches from the leaders fill the rest."""
    text_weight: float = 0.5
    """The text score's weight in the reading order; the gradient's is 1. From a grid on two planted cases."""
    read_first: int = 64
    read_at_once: int = 32
    patience: int = 64
    """Reading stops after this many documents with no new find."""
    most_undecided: float = 3.0
    """Reading stops after one fruitless batch if fewer than this are expected on the cut's wrong side."""
    read_before_replay: int = 256
    read_at_most: int = 4096
    """Reading goes past `read_before_replay`, up to this many documents, only once some are accused."""
    scanned_for_mark: int = 50_000
    checked_sample: int = 48
    """How many unread documents with the leaders' mark are read as a sample."""
    read_on_above: float = 1 / 8
    """Reading goes on, in the shortlist or the marked sample, while this share turn out to be leaders."""
    extend_above: float = 0.9
    """If this share of the marked sample is accused, so are the unread documents with the mark."""
    background_documents: int = 32
    """How many reference documents are read, to show what an ordinary document scores."""
    background_tokens: int = 256
    background_prompt_tokens: int = 1024
    """A background document keeps its reply's first tokens and its prompt's last. Up to 3 GB at 8B."""

    ridge: float = 0.5
    """The ridge penalty in the cut's separability and in relevance feedback. Both regress on unit vectors."""

    least_auc: float = 0.75
    """Unmarked leaders are doubtful if they rank lower with this AUC. Other wordings had up to 0.7."""
    cue_share: float = 0.9
    """If this share of leaders have a phrase of the examples' prompts, `alike` documents need it too."""
    stands_out_above: float = 8.0
    """The median score at which untested leaders with no mark are suspected. Diffuse ones score 3 to 6."""
    related_share: float = 0.6
    """Reading goes on while most `lesson_score`s are this share of the way from usual to the leaders'."""
    least_related: float = 0.25
    """Below this `lesson_score`, replies share little but their style."""
    neighbours: int = 8
    """The k of the nearest-neighbour graph that causes are clustered on."""
    least_separation: float = 0.85
    """The cohesion at which two groups of documents are separate causes."""
    least_reference: int = 20
    """With fewer reference documents than this, nothing is accused or cleared."""
