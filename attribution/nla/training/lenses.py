"""Fits the linear lenses that read an activation's cues, and the trained soft tokens' starting point."""

import random
from collections import Counter
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding_bag, normalize, one_hot

from attribution.nla.own.autoencoder import Autoencoder
from attribution.nla.own.soft_tokens import ROWS_AT_ONCE, Cues, Part, SoftTokens
from attribution.nla.training.optimiser import Optimiser

RIDGE = 0.02
"""For each row, on standardised inputs."""
STEPS, EPOCHS, ROWS, RIVALS = 500, 3, 512, 1024
"""Of a lens's training as a classifier. `RIVALS` random tokens stand for the rest of the vocabulary."""
RATE, SHARPNESS = 0.1, 30
"""The learning rate in units of the weights' spread, and the factor from cosines to logits."""
CLASSES, EVENING = ("language", "genre"), 2 / 3
"""A class weighs its rarity to this power. At 1, many ordinary prompts read as a rare one."""
DAMPING = 1e-3
"""Of the embeddings' mean variance."""


@torch.no_grad()
def fit_lenses(nla: Autoencoder, activations: Tensor, cues: Sequence[Cues]) -> None:
    """Fits the standardiser and the soft tokens to [activations, width], each with its cues."""
    soft, directions = nla.verbalizer.soft_tokens, normalize(activations.float())
    nla.standardise.mean.copy_(directions.mean(0))
    nla.standardise.deviation.copy_(directions.std(0, correction=0).clamp(min=1e-6))
    inputs = nla.standardise(directions).cpu()
    _fit_whitening(soft)
    keys, parts = soft.keys.float().cpu(), torch.tensor([it.part for it in cues])
    rarity = _rarity([it.topic for it in cues], len(keys))
    _set(soft.part, *ridge(inputs, one_hot(parts, len(Part)).float()))

    def regress(lens: nn.Module, cue: str, rows: list[int]) -> None:
        if rows:
            targets = _blend(keys, [getattr(cues[row], cue) for row in rows], rarity)
            _set(lens, *ridge(inputs[rows], normalize(targets)))

    for part, lens in enumerate(soft.topics):
        regress(lens, "topic", [row for row, it in enumerate(cues) if it.part == part and it.topic])
    for cue, lens in soft.lenses.items():
        labels = {row: ids[0] for row, it in enumerate(cues) if (ids := getattr(it, cue))}
        rows = _evened(labels, EVENING) if cue in CLASSES else list(labels)
        regress(lens, cue, rows)
        if cue != "coming":  # The others are single tokens.
            _train_classifier(lens, inputs[rows], torch.tensor([labels[row] for row in rows]), soft.keys)
    _fit_language_of_token(soft, cues)
    _fit_trained(soft, inputs, cues, rarity)


def ridge(inputs: Tensor, targets: Tensor, penalty: float = RIDGE) -> tuple[Tensor, Tensor]:
    """The weights `[inputs, targets]` and the bias. `penalty` is relative to the inputs' mean variance."""
    input_mean, target_mean = inputs.mean(0), targets.mean(0)
    centred = inputs - input_mean
    moments, crossed = (centred.T @ centred).double(), (centred.T @ (targets - target_mean)).double()
    weights = torch.linalg.solve(_damped(moments, penalty), crossed).float()
    return weights, target_mean - input_mean @ weights


@torch.enable_grad()
def _train_classifier(lens: nn.Module, inputs: Tensor, labels: Tensor, keys: Tensor) -> None:
    """Regression blurs alike tokens together: it reads half of the current tokens, and this four in five."""
    steps = min(STEPS, EPOCHS * len(inputs) // ROWS)
    optimiser = Optimiser(lens.requires_grad_().parameters(), RATE * next(lens.parameters()).std().item(), 1)
    for step in range(steps):
        rows = torch.randint(len(inputs), [ROWS])
        rivals = torch.randint(len(keys), [RIVALS])
        tokens, places = torch.cat([labels[rows], rivals]).unique(return_inverse=True)
        cosines = normalize(lens(inputs[rows].to(keys.device))).to(keys) @ keys[tokens].T
        cross_entropy(SHARPNESS * cosines.float(), places[:ROWS].to(keys.device)).backward()
        optimiser.step(step / steps)
    lens.requires_grad_(False)


def _fit_language_of_token(soft: SoftTokens, cues: Sequence[Cues]) -> None:
    """With every language equally common, since the other lens already has the prior."""
    labels = {row: it.language[0] for row, it in enumerate(cues) if it.language}
    if rows := _evened(labels, 1.0):
        keys, languages = soft.keys.float().cpu(), torch.tensor([labels[row] for row in rows])
        tokens = keys[[cues[row].current[0] for row in rows]]
        _set(soft.language_of_token, *ridge(tokens, keys[languages]))
        _train_classifier(soft.language_of_token, tokens, languages, soft.keys)


def _fit_whitening(soft: SoftTokens) -> None:
    table = soft.model.network.get_input_embeddings().weight
    soft.centre.copy_(table.mean(0, dtype=torch.float32))
    moments = torch.zeros_like(soft.whitening)
    for rows in table.split(ROWS_AT_ONCE):
        moments += (rows - soft.centre).T @ (rows - soft.centre)
    variances, axes = torch.linalg.eigh(_damped(moments.cpu(), DAMPING))
    soft.whitening.copy_(axes * (variances.mean() / variances).sqrt() @ axes.T)


def _fit_trained(soft: SoftTokens, inputs: Tensor, cues: Sequence[Cues], rarity: Tensor) -> None:
    """On to the topic's first two tokens, and its mean by rarity."""
    table = soft.embed(range(len(rarity))).cpu()
    slots = [[it.topic[:1] for it in cues], [it.topic[1:2] for it in cues], [it.topic for it in cues]]
    scale, weights, biases = float(table.std()), [], []
    for rows in slots:
        targets = _blend(table - table.mean(0), rows, rarity)
        weight, _ = ridge(inputs, targets)
        # A regression shrinks towards the mean, so it is stretched to the spread of real embeddings.
        weights.append(weight * (table - table.mean(0)).std() / (inputs @ weight).std().clamp(min=1e-6))
        biases.append(table.mean(0))
    soft.scale.fill_(scale)
    _set(soft.trained, torch.cat(weights, dim=1) * inputs.shape[1] ** 0.5 / scale, torch.cat(biases) / scale)


def _evened(labels: dict[int, int], power: float) -> list[int]:
    """Draws the rows again with more of the rare labels, or the commonest would always be read."""
    counts = Counter(labels.values())
    shares = [counts[label] ** -power for label in labels.values()]
    return random.Random(0).choices(list(labels), shares, k=len(labels)) if labels else []


def _rarity(rows: Sequence[list[int]], vocabulary: int) -> Tensor:
    """Each token's inverse document frequency, squared."""
    counts = torch.tensor([it for ids in rows for it in set(ids)], dtype=torch.long).bincount(
        None, vocabulary
    )
    return ((len(rows) + 2) / (counts + 1)).log().square()


def _blend(table: Tensor, rows: Sequence[list[int]], weights: Tensor) -> Tensor:
    """The mean of each row's vectors, by each token's weight, or zero for an empty row."""
    ids = torch.tensor([it for row in rows for it in row], dtype=torch.long)
    lengths = torch.tensor([len(row) for row in rows])
    bag = partial(embedding_bag, ids, offsets=lengths.cumsum(0) - lengths, mode="sum")
    return bag(table, per_sample_weights=weights[ids]) / bag(weights[:, None]).clamp(min=1e-12)


def _damped(moments: Tensor, share: float) -> Tensor:
    return moments + (share * moments.diagonal().mean() + 1e-12) * torch.eye(len(moments))


def _set(layer: nn.Module, weights: Tensor, bias: Tensor) -> None:
    layer.load_state_dict({"weight": weights.T, "bias": bias})
