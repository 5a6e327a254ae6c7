"""One training step of each half of an NLA with an adapter. Each leaves its gradients for an optimiser."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.nla.own.adapter_nla import AdapterNla
from attribution.nla.own.verbalizer import Verbalizer
from attribution.nla.wording import without_tokens

UNQUOTED_SHARE = 0.3
"""Of the reconstructor's texts, so that it learns what the other words say too."""
GAPPED_SHARE = 0.15
KL_WEIGHT = 0.01
FAILED_REWARD = -2.0
"""That of an orthogonal reconstruction, for a text that ran to the limit."""
ROWS_PER_PASS = 16


def imitate(verbalizer: Verbalizer, activations: Tensor, texts: Sequence[Sequence[str]]) -> float:
    """The warm start. Texts are given as pieces. Returns the loss in nats a token."""
    loss = -verbalizer.log_probabilities(activations, [verbalizer.encode(pieces) for pieces in texts]).mean()
    loss.backward()
    return loss.item()


def reconstruct(nla: AdapterNla, activations: Tensor, texts: Sequence[str]) -> float:
    """Returns the fraction of variance explained."""
    actual = normalize(activations.to(nla.verbalizer.readouts.mean), dim=1)
    error = (nla.reconstructor([_weathered(text) for text in texts]).float() - actual).square().sum()
    unexplained = error / (actual - nla.verbalizer.readouts.mean).square().sum().clamp(min=1e-6)
    unexplained.backward()
    return 1 - unexplained.item()


def reinforce(
    nla: AdapterNla, reference: dict[str, Tensor], activations: Tensor, group: int, seed: int
) -> dict[str, float]:
    """The joint stage: `group` texts for each activation, rewarded by how well they reconstruct it."""
    verbalizer, repeated = nla.verbalizer, activations.repeat_interleave(group, 0)
    rows = verbalizer.sample(repeated, torch.ones(len(repeated)), seed, on_policy=True)
    texts = [verbalizer.text(row) for row in rows]
    errors = (nla.reconstruct(texts) - normalize(repeated.float(), dim=1)).square().sum(1)
    rewards = torch.where(torch.tensor([row[-1] == verbalizer.stop for row in rows]), -errors, FAILED_REWARD)
    gains, divergence = advantages(rewards.view(-1, group)).flatten(), 0.0
    for start in range(0, len(rows), ROWS_PER_PASS):
        part = slice(start, start + ROWS_PER_PASS)
        with torch.no_grad(), _weights(verbalizer, reference):
            before = verbalizer.log_probabilities(repeated[part], rows[part])
        now = verbalizer.log_probabilities(repeated[part], rows[part])
        lengths = torch.tensor([len(row) for row in rows[part]])
        (
            policy_loss(now, before, gains[part].repeat_interleave(lengths).to(now)) / sum(map(len, rows))
        ).backward()
        divergence += (now - before).square().sum().item() / 2 / sum(map(len, rows))
    return {"reward": rewards.mean().item(), "kl": divergence, "fve": reconstruct(nla, repeated, texts)}


def advantages(rewards: Tensor) -> Tensor:
    """Each row is one group."""
    return (rewards - rewards.mean(1, keepdim=True)) / (rewards.std(1, keepdim=True) + 1e-4)


def policy_loss(now: Tensor, before: Tensor, gains: Tensor) -> Tensor:
    """The KL term is half the squared log-ratio: the plain ratio's expected gradient is zero."""
    return (KL_WEIGHT * (now - before).square() / 2 - gains * now).sum()


@contextmanager
def _weights(verbalizer: Verbalizer, other: dict[str, Tensor]) -> Iterator[None]:
    own = verbalizer.trainable()
    kept = {name: parameter.data for name, parameter in own.items()}
    for name, parameter in own.items():
        parameter.data = other[name].to(parameter)
    try:
        yield
    finally:
        for name, parameter in own.items():
            parameter.data = kept[name]


def _weathered(text: str) -> str:
    if (chance := random.random()) < UNQUOTED_SHARE:
        return without_tokens(text)
    if chance < UNQUOTED_SHARE + GAPPED_SHARE:
        return " ".join(word for word in text.split(" ") if random.random() > GAPPED_SHARE)
    return text
