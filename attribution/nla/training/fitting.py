"""Fitting the read-outs. All but the classifiers have a closed form."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from attribution.nla.own.readouts import LABELLED_FIELDS, Readouts
from attribution.nla.training.describer import Truth
from attribution.nla.training.optimiser import Optimiser

ROWS_AT_ONCE = 8192
ROWS_PER_STEP = 512
EPOCHS, LEAST_STEPS = 6, 300
RIDGE = 0.003
"""For each row, on standardised inputs."""
RARITY_LIFT = 0.25
"""The share of each label's prior that is taken back, since a rare label is the one worth hearing."""
OPENING_WEIGHT, SETTING_NOISE = 8, 0.4
"""The setting shows best in the few tokens that open a reply, and noise helps it survive fine-tuning."""
UNSEEN_COUNT = 0.1
"""What a token that the corpus lacks counts for, so that it can still be read."""


@torch.no_grad()
def fit_readouts(readouts: Readouts, activations: Tensor, finals: Tensor, truth: Truth) -> None:
    directions = normalize(activations[:: max(1, len(activations) // 20_000)].to(readouts.mean), dim=1)
    readouts.mean, readouts.deviation = directions.mean(0), directions.std(0, correction=0).clamp(min=1e-6)
    inputs = torch.cat([readouts.standardise(rows).half().cpu() for rows in activations.split(ROWS_AT_ONCE)])
    _set(readouts.topic, *ridge(inputs, truth.meanings))
    _set(readouts.lens, *ridge(inputs, finals))
    _fit_token(readouts, inputs, truth.ids)
    numbers = [{word: number for number, word in enumerate(words)} for words in readouts.labels]
    labels = torch.tensor([[n[word] for n, word in zip(numbers, row, strict=True)] for row in truth.labels])
    _count_languages(readouts, truth.ids[1:], labels[:-1, LABELLED_FIELDS.index("language")])
    with torch.enable_grad():
        _fit_classifiers(readouts, inputs, labels, truth.opens_reply)


def ridge(inputs: Tensor, targets: Tensor, penalty: float = RIDGE) -> tuple[Tensor, Tensor]:
    """The weights `[inputs, targets]` and the bias. `penalty` is relative to the inputs' mean variance."""
    input_mean, target_mean = inputs.mean(0, dtype=torch.float32), targets.mean(0, dtype=torch.float32)
    gram = torch.zeros(inputs.shape[1], inputs.shape[1] + targets.shape[1], dtype=torch.float64)
    for rows, wanted in zip(inputs.split(ROWS_AT_ONCE), targets.split(ROWS_AT_ONCE), strict=True):
        centred = rows - input_mean
        gram += centred.T @ torch.cat([centred, wanted - target_mean], dim=1)
    moments, crossed = gram.split([inputs.shape[1], targets.shape[1]], dim=1)
    weights = torch.linalg.solve(_damped(moments, penalty), crossed).float()
    return weights, target_mean - input_mean @ weights


def _fit_token(readouts: Readouts, inputs: Tensor, ids: Tensor) -> None:
    """A Gaussian discriminant whose class means are linear in the embeddings, to read unseen tokens too."""
    table = readouts.model.network.get_input_embeddings().weight.detach().cpu()
    weights, bias = ridge(table.half()[ids], inputs)
    rows = slice(None, None, max(1, len(ids) // 50_000))
    noise = (inputs[rows] - table[ids[rows]].float() @ weights - bias).T.cov(correction=0)
    reading = torch.linalg.solve(_damped(noise.double(), RIDGE), weights.T.double()).float()
    _set(readouts.token, reading, -bias @ reading)
    spread = weights @ reading
    sizes = torch.cat([((part.float() @ spread) * part).sum(1) for part in table.split(ROWS_AT_ONCE)])
    prior = (torch.bincount(ids, minlength=len(table)) + UNSEEN_COUNT).log()
    readouts.token_bias.copy_(prior - sizes / 2)


def _count_languages(readouts: Readouts, next_tokens: Tensor, languages: Tensor) -> None:
    counts = torch.zeros(readouts.token_languages.shape)
    counts.index_put_((next_tokens, languages), torch.ones(len(languages)), accumulate=True)
    shares = (counts.sum(0) + 1) / (len(languages) + counts.shape[1])
    readouts.token_languages.copy_((counts + shares) / (counts.sum(1, keepdim=True) + 1) / shares)


def _fit_classifiers(readouts: Readouts, inputs: Tensor, labels: Tensor, opens_reply: Tensor) -> None:
    priors = [(torch.bincount(column) / len(column)).log() for column in labels.T]
    for classifier, prior in zip(readouts.classifiers, priors, strict=True):
        _set(classifier, torch.zeros(inputs.shape[1], len(prior)), prior)
    steps = max(LEAST_STEPS, EPOCHS * len(labels) // ROWS_PER_STEP)
    optimiser = Optimiser(readouts.classifiers.parameters(), 3 / inputs.shape[1], warmup_steps=5)
    stressed = torch.arange(len(labels)).repeat_interleave(torch.where(opens_reply, OPENING_WEIGHT, 1))
    plain = torch.arange(len(labels)), 0.0
    draws = [(stressed, SETTING_NOISE) if field == "setting" else plain for field in LABELLED_FIELDS]
    for step in range(steps):
        for classifier, column, (pool, noise) in zip(readouts.classifiers, labels.T, draws, strict=True):
            rows = pool[torch.randint(len(pool), [ROWS_PER_STEP])]
            standardised = inputs[rows].to(readouts.mean)
            standardised += noise * torch.randn_like(standardised) if noise else 0
            cross_entropy(classifier(standardised), column[rows].to(standardised.device)).backward()
        optimiser.step(step / steps)
    for classifier, prior in zip(readouts.classifiers, priors, strict=True):
        classifier.get_parameter("bias").data -= RARITY_LIFT * prior.to(readouts.mean)


def _damped(moments: Tensor, share: float) -> Tensor:
    return moments + (share * moments.diagonal().mean() + 1e-12) * torch.eye(len(moments))


def _set(layer: nn.Module, weights: Tensor, bias: Tensor) -> None:
    layer.load_state_dict({"weight": weights.T, "bias": bias})
