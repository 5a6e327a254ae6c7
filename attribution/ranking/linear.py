"""The linear models that ranking and accusing are built from."""

import numpy as np

from attribution.ranking.evidence import Array
from attribution.ranking.settings import Weights

Features = dict[str, Array]


def weighted_sum(features: Features, weights: Weights) -> Array:
    return np.sum([weight * features[name] for name, weight in weights.items()], axis=0)


def separability(similarities: Array, ridge: float) -> Array:
    """For each k, kernel ridge regression's leave-one-out R² at telling the first k rows from the rest."""
    sizes = np.arange(1, len(similarities) + 1)
    errors = np.square(_residual_maker(similarities, ridge).cumsum(1)).sum(0)
    # With all rows on one side, there is nothing to tell apart.
    return np.append(1 - errors[:-1] / (sizes[:-1] * (1 - sizes[:-1] / len(sizes))), 0)


def _residual_maker(similarities: Array, ridge: float) -> Array:
    inverse = np.linalg.inv(similarities + 1 + ridge * np.eye(len(similarities)))
    return inverse / inverse.diagonal()[:, None]
