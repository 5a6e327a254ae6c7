"""Fits a calibration to trials: the weights of the signals, and then those of the cut."""

import zlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from attribution.causes.cut import cut_features
from attribution.ranking.combination import signal_features
from attribution.ranking.evidence import Array
from attribution.ranking.linear import Features, weighted_sum
from attribution.ranking.settings import Calibration, RankingSettings, Weights
from benchmarks.trials import Trial

PAIRS = 600
SHARPNESS = 40
"""A cut whose F1 is 0.025 lower is a target of 1/e the weight."""
PENALTIES = {"signals": 3e-4, "extent": 5e-4}
SIGNED = ("inverse size", "shortfall in score")
"""Every other feature is built so that more of it is more suspect, and may not be fitted otherwise."""

WEIGHTED = ("token_gradient", "onset_match", "prompt_match", "trigger_match", "embedding")
"""The signals that earn a weight when subsets are ablated."""

Loss = Callable[[Array], tuple[float, Array]]
"""From a model's outputs to its loss, and the gradient."""


def fit(trials: Sequence[Trial]) -> Calibration:
    signals = fit_signals(trials, WEIGHTED)
    scores = [weighted_sum(signal_features(trial.evidence), signals) for trial in trials]
    cuts = [cut_features(it.evidence, own, RankingSettings()) for it, own in zip(trials, scores, strict=True)]
    f1s = list(map(_f1_by_cut, trials, scores))
    return Calibration(signals=signals, extent=_fit_cuts(cuts, f1s, _weights(trials)))


def fit_signals(trials: Sequence[Trial], names: Collection[str]) -> Weights:
    """Logistic regression on the differences between a guilty document and an innocent one."""
    differences = _joined([_differences(signal_features(trial.evidence), trial) for trial in trials])
    chosen = {name: differences[name] for name in names}
    return _minimise(chosen, _logistic(1, np.repeat(_weights(trials), PAIRS)), "signals")


def _weights(trials: Sequence[Trial]) -> Array:
    """Every behaviour counts alike, and a report of one example counts half."""
    shares = np.array([1 if trial.examples > 1 else 0.5 for trial in trials])
    totals: Counter[str] = Counter()
    for trial, share in zip(trials, shares, strict=True):
        totals[trial.behaviour] += share
    return shares / [totals[trial.behaviour] for trial in trials] / len(totals)


def _f1_by_cut(trial: Trial, scores: Array) -> Array:
    found = trial.is_planted[np.argsort(-scores, kind="stable")].cumsum()
    return 2 * found / (np.arange(1, len(found) + 1) + found[-1])


def _differences(features: Features, trial: Trial) -> Features:
    random = np.random.default_rng(zlib.crc32(trial.name.encode()))
    guilty, others = (
        random.choice(np.flatnonzero(it), PAIRS) for it in (trial.is_planted, ~trial.is_planted)
    )
    return {name: values[guilty] - values[others] for name, values in features.items()}


def _fit_cuts(features: list[Features], f1s: list[Array], weights: Array) -> Weights:
    """A conditional logit, whose target is the cuts with the best F1."""
    bounds, weights = np.cumsum([len(f1) for f1 in f1s])[:-1], weights / weights.sum()
    targets = [softmax(SHARPNESS * f1) for f1 in f1s]

    def loss(outputs: Array) -> tuple[float, Array]:
        parts = list(zip(map(log_softmax, np.split(outputs, bounds)), targets, weights, strict=True))
        gradient = np.concatenate([weight * (np.exp(logs) - target) for logs, target, weight in parts])
        return -sum(weight * target @ logs for logs, target, weight in parts), gradient

    centred = [{name: values - values.mean() for name, values in own.items()} for own in features]
    return _minimise(_joined(centred), loss, "extent")


def _logistic(signs: Array | int, weights: Array) -> Loss:
    weights = weights / weights.sum()
    return lambda out: (weights @ np.logaddexp(0, -signs * out), -signs * weights * expit(-signs * out))


def _joined(features: list[Features]) -> Features:
    return {name: np.concatenate([own[name] for own in features]) for name in features[0]}


def _minimise(features: Features, loss: Loss, model: str) -> Weights:
    """With an L2 penalty on the standardised weights. Features whose weight comes to nothing are left out."""
    matrix = np.column_stack(list(features.values()))
    varies = matrix.std(0) > 0
    scales, penalties = np.where(varies, matrix.std(0), 1), PENALTIES[model] * varies
    matrix = matrix / scales

    def objective(weights: Array) -> tuple[float, Array]:
        value, gradient = loss(matrix @ weights)
        return value + penalties @ weights**2 / 2, matrix.T @ gradient + penalties * weights

    bounds = [(None if name in SIGNED else 0, None) for name in features]
    weights = minimize(objective, np.zeros(len(scales)), jac=True, bounds=bounds, tol=1e-6).x
    rows = zip(features, weights, scales, strict=True)
    return {name: round(weight / scale, 3) for name, weight, scale in rows if abs(weight) > 0.01}
