"""Fits a calibration to trials: the weights of the signals, and then those of the cut."""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from attribution.ranking.combination import HIGHLIGHT_TERM, signal_features
from attribution.ranking.evidence import Array
from attribution.ranking.extent import cut_features
from attribution.ranking.linear import Features, weighted_sum
from attribution.ranking.settings import Calibration, RankingSettings, Weights
from attribution.ranking.signals import ExplanationMatch
from benchmarks.trials import Trial

PAIRS = 600
SHARPNESS = 40
"""A cut whose F1 is 0.025 lower is a target of 1/e the weight."""
PENALTIES = {"signals": 3e-4, "extent": 2e-3}
SIGNED = ("log size", "inverse size")
"""Every other feature is built so that more of it is more suspect, and may not be fitted otherwise."""

UNWEIGHTED = "token_match"
"""On its own it adds nothing to the ranking. It enters through the highlight's term."""

LATE_TERMS = (HIGHLIGHT_TERM, ExplanationMatch.name)
"""Many traces lack these, so the other weights are fitted without them."""

Loss = Callable[[Array], tuple[float, Array]]
"""From a model's outputs to its loss, and the gradient."""


def fit(trials: Sequence[Trial], keep: Callable[[str], bool] = lambda _: True) -> Calibration:
    """`keep` chooses the features by name."""
    present = [trial for trial in trials if trial.is_planted.any()]
    weights = _weights(present)

    def only(features: Features) -> Features:
        return {name: values for name, values in features.items() if keep(name) and name != UNWEIGHTED}

    features = [only(signal_features(trial.evidence)) for trial in present]
    signals = _fit_pairs(features, present, weights)
    for term in filter(keep, LATE_TERMS):
        signals = _with_term(term, signals, present)
    scored = [(trial, weighted_sum(own, signals)) for trial, own in zip(present, features, strict=True)]

    settings = RankingSettings()
    cuts = [only(cut_features(trial.evidence, scores, settings)) for trial, scores in scored]
    extent = _fit_cuts(cuts, [_f1_by_cut(trial, scores) for trial, scores in scored], weights)
    return Calibration(signals=signals, extent=extent)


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


def _fit_pairs(features: list[Features], trials: Sequence[Trial], weights: Array) -> Weights:
    """Logistic regression on the differences between a planted document and an innocent one."""
    differences = _joined(
        [
            _differences(own, trial, np.flatnonzero(~trial.is_planted))
            for own, trial in zip(features, trials, strict=True)
        ]
    )
    early = {name: values for name, values in differences.items() if name not in LATE_TERMS}
    return _minimise(early, _logistic(1, np.repeat(weights, PAIRS)), "signals")


def _with_term(term: str, signals: Weights, trials: Sequence[Trial]) -> Weights:
    """The same regression for that one weight, on hard negatives: the innocents that `signals` rank first."""
    pairs = []
    for trial in trials:
        own = signal_features(trial.evidence)
        scores, innocent = weighted_sum(own, signals), np.flatnonzero(~trial.is_planted)
        hardest = innocent[np.argsort(-scores[innocent])[: trial.planted]]
        pairs.append(_differences(own, trial, hardest))
    differences, loss = _joined(pairs), _logistic(1, np.repeat(_weights(trials), PAIRS))
    margins = weighted_sum(differences, signals)
    return signals | _minimise({term: differences[term]}, lambda outputs: loss(margins + outputs), "signals")


def _differences(features: Features, trial: Trial, innocent: NDArray[np.intp]) -> Features:
    """Between random planted documents and random ones of these rows."""
    random = np.random.default_rng(zlib.crc32(trial.name.encode()))
    guilty, others = (random.choice(rows, PAIRS) for rows in (np.flatnonzero(trial.is_planted), innocent))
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
