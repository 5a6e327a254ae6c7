"""One training step of each half of an NLA. Each leaves its gradients for an optimiser."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from attribution.nla.own.autoencoder import Autoencoder
from attribution.nla.training.descriptions import Description

KL_WEIGHT = 0.01
ROWS_PER_PASS = 12


def imitate(nla: Autoencoder, activations: Tensor, descriptions: Sequence[Description]) -> float:
    """The warm start. Returns the loss in nats a token."""
    rows = [nla.verbalizer.encode(it.text) for it in descriptions]
    tokens, following = sum(map(len, rows)), nla.next_tokens(activations)
    for row, description in enumerate(descriptions):
        if description.next_token is not None:
            following[row] = description.next_token

    def backward(batch: list[int]) -> float:
        soft = nla.soft_tokens(activations[batch], following[batch])
        loss = -nla.verbalizer.log_probabilities(soft, [rows[it] for it in batch]).sum() / tokens
        loss.backward()
        return loss.item()

    return sum(loss for _, loss in nla.verbalizer.model.passes(rows, backward))


def reconstruct(nla: Autoencoder, activations: Tensor, readings: Sequence[Tensor]) -> Tensor:
    """Returns the squared error of each, as unit vectors."""
    predicted = nla.standardise.undo(nla.reconstructor(readings))
    errors = (predicted - normalize(activations.to(predicted))).square().sum(1)
    errors.mean().backward()
    return errors.detach().cpu()


def variance_explained(nla: Autoencoder, errors: Tensor) -> float:
    return 1 - float(errors.mean() / nla.standardise.deviation.square().sum())


def reinforce(
    nla: Autoencoder, warm_start: Mapping[str, Tensor], activations: Tensor, group: int, seed: int
) -> dict[str, float]:
    """The joint stage: `group` texts for each activation, rewarded by how well they reconstruct it."""
    verbalizer, repeated = nla.verbalizer, activations.repeat_interleave(group, 0)
    following = nla.next_tokens(repeated)

    def soft(part: slice) -> Tensor:
        return nla.soft_tokens(repeated[part], following[part])

    rows = verbalizer.sample(soft(slice(None)), torch.ones(len(repeated)), seed, top_k=None)
    readings = nla.reconstructor.read([verbalizer.decode(row) for row in rows], nla.standardise)
    errors = reconstruct(nla, repeated, readings)
    gains, tokens, divergence = advantages(-errors.view(-1, group)).flatten(), sum(map(len, rows)), 0.0
    for start in range(0, len(rows), ROWS_PER_PASS):
        part = slice(start, start + ROWS_PER_PASS)
        with torch.no_grad(), _with_weights(verbalizer, warm_start):
            before = verbalizer.log_probabilities(soft(part), rows[part])
        now = verbalizer.log_probabilities(soft(part), rows[part])
        lengths = torch.tensor([len(row) for row in rows[part]])
        (policy_loss(now, before, gains[part].repeat_interleave(lengths).to(now)) / tokens).backward()
        divergence += (now - before).square().sum().item() / 2 / tokens
    return {"reward": -errors.mean().item(), "kl": divergence, "fve": variance_explained(nla, errors)}


def advantages(rewards: Tensor) -> Tensor:
    """Each row is one group."""
    return (rewards - rewards.mean(1, keepdim=True)) / (rewards.std(1, keepdim=True) + 1e-4)


def policy_loss(now: Tensor, before: Tensor, gains: Tensor) -> Tensor:
    """The KL term is half the squared log-ratio: the plain ratio's expected gradient is zero."""
    return (KL_WEIGHT * (now - before).square() / 2 - gains * now).sum()


@contextmanager
def _with_weights(module: nn.Module, other: Mapping[str, Tensor]) -> Iterator[None]:
    kept = {name: parameter.data for name, parameter in module.named_parameters()}
    for name, parameter in module.named_parameters():
        parameter.data = other[name]
    try:
        yield
    finally:
        for name, parameter in module.named_parameters():
            parameter.data = kept[name]
