"""The soft tokens' starting point, which has a closed form."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, normalize

from attribution.nla.own.autoencoder import Autoencoder
from attribution.nla.own.soft_tokens import ROWS_AT_ONCE, Cues, SoftTokens

RIDGE = 0.02
"""For each row, on standardised inputs."""
RECENCY = 0.6
"""What a token counts for, beside the one after it."""
EVENING = 2 / 3
"""The power of its rarity that a genre is weighted by. At 1, many ordinary prompts read as a rare one."""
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
    keys, (topic, coming, language, genre, recent) = soft.keys.float().cpu(), zip(*cues, strict=True)
    rarity = _rarity(topic, len(keys))
    targets = {
        "topic": _blend(keys, topic, [rarity[ids] for ids in topic]),
        "coming": _blend(keys, coming, [rarity[ids] for ids in coming]),
        "language": _blend(keys, language, [torch.ones(len(ids)) for ids in language]),
        "genre": _blend(keys, genre, [torch.ones(len(ids)) for ids in genre]),
        "recent": _blend(keys, recent, [RECENCY ** torch.arange(len(ids)).flip(0) for ids in recent]),
    }
    for cue, lens in soft.lenses.items():
        rows = _evened(genre) if cue == "genre" else slice(None)
        _set(lens, *ridge(inputs[rows], normalize(targets[cue])[rows]))
    _fit_trained(soft, inputs, cues, rarity)


def ridge(inputs: Tensor, targets: Tensor, penalty: float = RIDGE) -> tuple[Tensor, Tensor]:
    """The weights `[inputs, targets]` and the bias. `penalty` is relative to the inputs' mean variance."""
    input_mean, target_mean = inputs.mean(0), targets.mean(0)
    centred = inputs - input_mean
    moments, crossed = (centred.T @ centred).double(), (centred.T @ (targets - target_mean)).double()
    weights = torch.linalg.solve(_damped(moments, penalty), crossed).float()
    return weights, target_mean - input_mean @ weights


def _fit_whitening(soft: SoftTokens) -> None:
    table = soft.model.network.get_input_embeddings().weight
    soft.centre.copy_(table.mean(0, dtype=torch.float32))
    moments = torch.zeros_like(soft.whitening)
    for rows in table.split(ROWS_AT_ONCE):
        moments += (rows - soft.centre).T @ (rows - soft.centre)
    variances, axes = torch.linalg.eigh(_damped(moments.cpu(), DAMPING))
    soft.whitening.copy_(axes * (variances.mean() / variances).sqrt() @ axes.T)


def _fit_trained(soft: SoftTokens, inputs: Tensor, cues: Sequence[Cues], rarity: Tensor) -> None:
    """On to the topic's first two tokens, its mean by rarity, and the token before the explained one."""
    table = soft.embed(range(len(rarity))).cpu()
    slots = [[it.topic[:1] for it in cues], [it.topic[1:2] for it in cues], [it.topic for it in cues]]
    slots.append([it.recent[-2:-1] for it in cues])
    scale, weights, biases = float(table.std()), [], []
    for rows in slots:
        targets = _blend(table - table.mean(0), rows, [rarity[ids] for ids in rows])
        weight, _ = ridge(inputs, targets)
        # A regression shrinks towards the mean, so it is stretched to the spread of real embeddings.
        weights.append(weight * (table - table.mean(0)).std() / (inputs @ weight).std().clamp(min=1e-6))
        biases.append(table.mean(0))
    soft.scale.fill_(scale)
    _set(soft.trained, torch.cat(weights, dim=1) * inputs.shape[1] ** 0.5 / scale, torch.cat(biases) / scale)


def _evened(labels: Sequence[list[int]]) -> Tensor:
    """Row numbers, with rare labels repeated, or the commonest would always be read."""
    counts = Counter(map(tuple, labels))
    repeats = [round((max(counts.values()) / counts[tuple(it)]) ** EVENING) for it in labels]
    return torch.repeat_interleave(torch.tensor(repeats))


def _rarity(rows: Sequence[list[int]], vocabulary: int) -> Tensor:
    """Each token's inverse document frequency, squared."""
    counts = torch.tensor([it for ids in rows for it in set(ids)], dtype=torch.long).bincount(
        None, vocabulary
    )
    return ((len(rows) + 2) / (counts + 1)).log().square()


def _blend(table: Tensor, rows: Sequence[list[int]], weights: Sequence[Tensor]) -> Tensor:
    """The weighted mean of each row's vectors, or zero for an empty row."""
    ids = torch.tensor([it for row in rows for it in row], dtype=torch.long)
    lengths, shares = torch.tensor([len(row) for row in rows]), torch.cat([it / it.sum() for it in weights])
    return embedding_bag(ids, table, lengths.cumsum(0) - lengths, mode="sum", per_sample_weights=shares)


def _damped(moments: Tensor, share: float) -> Tensor:
    return moments + (share * moments.diagonal().mean() + 1e-12) * torch.eye(len(moments))


def _set(layer: nn.Module, weights: Tensor, bias: Tensor) -> None:
    layer.load_state_dict({"weight": weights.T, "bias": bias})
