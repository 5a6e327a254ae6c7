"""Evidence made of noisy clusters, for testing the ranking and the accusation without a model."""

import numpy as np

from attribution.ranking.evidence import Evidence, Table
from attribution.ranking.signals import SIGNALS

WIDTH = 256
GAP, NOISE = 0.4, 0.13
"""The classes are three deviations apart, so no one signal separates them."""
ON_THE_PROMPT = ("prompt_gradient", "prompt_match", "trigger_match")
WITH_VECTORS = ("prompt_gradient", "prompt_match", "activation_shift", "onset_match")


def clusters(kinds, random, tightness=1.0):
    """A unit row for each kind given. Kind 0 is ordinary, and like nothing."""
    centres = np.eye(WIDTH)[kinds] * (np.array(kinds) > 0)[:, None] * tightness
    rows = centres + random.normal(size=(len(kinds), WIDTH)) / WIDTH**0.5
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def table(triggers, random):
    """A row with any trigger teaches the behaviour's reply, and trigger 1 is the examples'."""
    triggers, values, vectors = np.array(triggers), {}, {}
    for name in (signal.name for signal in SIGNALS):
        matches = triggers == 1 if name in ON_THE_PROMPT else triggers > 0
        values[name] = 0.05 + GAP * matches + NOISE * random.normal(size=len(triggers))
        if name in WITH_VECTORS:
            vectors[name] = clusters(triggers if name in ON_THE_PROMPT else (triggers > 0) * 1, random)
    return Table(values, vectors)


def evidence(guilty, alike, ordinary=90):
    random = np.random.default_rng(0)
    documents = table([1] * guilty + [2] * alike + [0] * ordinary, random)
    return Evidence(documents, table([0] * 32, random), np.ones(len(documents)))
