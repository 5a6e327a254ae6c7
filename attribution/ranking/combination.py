"""A document's score: a fitted, weighted sum of the signals."""

import numpy as np

from attribution.ranking.evidence import Array, Evidence
from attribution.ranking.linear import Features, weighted_sum
from attribution.ranking.settings import RankingSettings
from attribution.ranking.signals import SIGNALS
from attribution.ranking.signals.signal import Scale


def score(evidence: Evidence, settings: RankingSettings) -> Array:
    return weighted_sum(signal_features(evidence), settings.calibration.signals)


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
