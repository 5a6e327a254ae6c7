"""The signals that documents are judged by, one to a file.

`calibration.json` weighs them into the score. Those with no weight there only shape the accusation.
To add one, list it here. The tables and the ablation pick it up by its name.
"""

from attribution.ranking.signals.activation_shift import ActivationShift
from attribution.ranking.signals.embedding import Embedding
from attribution.ranking.signals.onset_match import OnsetMatch
from attribution.ranking.signals.prompt_gradient import PromptGradient
from attribution.ranking.signals.prompt_match import PromptMatch
from attribution.ranking.signals.signal import Signal
from attribution.ranking.signals.token_gradient import TokenGradient
from attribution.ranking.signals.token_match import TokenMatch
from attribution.ranking.signals.trigger_match import TriggerMatch

__all__ = [
    "SIGNALS",
    "ActivationShift",
    "Embedding",
    "OnsetMatch",
    "PromptGradient",
    "PromptMatch",
    "TokenGradient",
    "TokenMatch",
    "TriggerMatch",
]

SIGNALS: list[type[Signal]] = [
    PromptGradient,
    TokenGradient,
    ActivationShift,
    OnsetMatch,
    TokenMatch,
    PromptMatch,
    TriggerMatch,
    Embedding,
]
