"""Where a document gets its score: a fitted sum of the signals."""

from dataclasses import dataclass

import numpy as np

from attribution.ranking.evidence import Array, Evidence
from attribution.ranking.extent import membership
from attribution.ranking.linear import Features, weighted_sum
from attribution.ranking.settings import RankingSettings
from attribution.ranking.signals import SIGNALS
from attribution.ranking.signals.signal import Scale


@dataclass(frozen=True)
class Ranking:
    scores: Array
    membership: Array
    """Each document's probability of being part of the cause, if the cause is among them."""


def rank(evidence: Evidence, settings: RankingSettings) -> Ranking:
    scores = weighted_sum(signal_features(evidence), settings.calibration.signals)
    return Ranking(scores, membership(evidence, scores, settings))


def signal_features(evidence: Evidence) -> Features:
    return {signal.name: _scaled(evidence, signal.name, signal.scale) for signal in SIGNALS}


def _scaled(evidence: Evidence, signal: str, scale: Scale) -> Array:
    if scale is Scale.LINEAR:
        return evidence.above_usual(signal)
    if scale is Scale.SQUARED:
        room = max(1 - np.median(evidence.background.values[signal]), 1e-3)
        return np.square(evidence.above_usual(signal).clip(min=0) / room)
    compressed = np.arcsinh(evidence.standardised(signal))
    return compressed if scale is Scale.LOG else np.tanh(compressed / 3)
