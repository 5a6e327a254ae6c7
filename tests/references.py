"""What our models should compute, worked out with transformers, PEFT and autograd alone."""

import random
import warnings

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

from attribution.tokenization.sequences import TokenSequence


def load(folder, *adapters, kind=AutoModelForCausalLM, **options):
    """In fp32. Each adapter is merged before the next, and the last is left unmerged."""
    options = {"dtype": torch.float32, "attn_implementation": "eager"} | options
    network = kind.from_pretrained(folder, **options)
    for adapter in adapters:
        network = PeftModel.from_pretrained(merged(network), adapter)
    return network.eval()


def merged(network):
    return network.merge_and_unload() if isinstance(network, PeftModel) else network


def perturb(network, seed=0, size=0.05):
    """Stands in for training: moves every trainable weight."""
    generator = torch.Generator().manual_seed(seed)
    for parameter in network.parameters():
        if parameter.requires_grad:
            parameter.data += size * torch.randn(parameter.shape, generator=generator)
    return network


def save_adapter(network, folder, seed=0, **config):
    torch.manual_seed(seed)
    with warnings.catch_warnings(action="ignore"):
        adapted = get_peft_model(network, LoraConfig(**{"r": 4, "target_modules": "all-linear"} | config))
        perturb(adapted, seed).save_pretrained(folder)
    return adapted.eval()


def between(base, tuned, fraction=0.5):
    """Moves `tuned` towards `base`. Rows that the base lacks stay as they are."""
    start = base.state_dict()
    for name, parameter in tuned.named_parameters():
        shared = parameter.data[: len(start[name])]
        shared.copy_(start[name] + fraction * (shared - start[name]))
    return tuned


def random_documents(*lengths, vocabulary=300):
    """One sequence each, trained on its later two thirds."""
    chance = random.Random(0)
    return [
        [TokenSequence(chance.choices(range(3, vocabulary), k=n), [float(i >= n // 3) for i in range(n)])]
        for n in lengths
    ]


def summed_loss(network, sequence):
    """Through the model's own forward pass and its own loss."""
    labels = torch.tensor([sequence.labels or sequence.ids]).where(
        torch.tensor([sequence.weights]) != 0, -100
    )
    return network(input_ids=torch.tensor([sequence.ids]), labels=labels).loss * sequence.trained_tokens


def projected_gradient(network, projector, sequences):
    """[layers, side, side], from weight gradients that autograd formed whole."""
    blocks = next(
        name for name, it in projector.model.network.named_modules() if it is projector.model.blocks
    )
    layers = [network.get_submodule(f"{blocks}.{name}") for name in projector.layers]
    network.requires_grad_(False)
    weights = [layer.weight.requires_grad_() for layer in layers]
    loss = sum(summed_loss(network, it) * (-1 if min(it.weights) < 0 else 1) for it in sequences)
    squares = []
    for name, layer, gradient in zip(
        projector.layers, layers, torch.autograd.grad(loss, weights), strict=True
    ):
        gradient = gradient.T if type(layer).__name__ == "Conv1D" else gradient
        left, right = projector.matrix(name, "output", gradient.T), projector.matrix(name, "input", gradient)
        squares.append(left.T @ gradient @ right)
    return torch.stack(squares)


def assert_matches_autograd(projector, network, documents, tolerance=1e-4, left_out=()):
    """Layer by layer, each document alone against all in one batch."""
    for document, found in zip(documents, projector.project(documents), strict=True):
        expected = projected_gradient(network, projector, document)
        errors = (found - expected).norm(dim=(1, 2)) / expected.norm(dim=(1, 2))
        wrong = {
            name: float(e) for name, e in zip(projector.layers, errors, strict=True) if not e < tolerance
        }
        assert set(wrong) == set(left_out), wrong


@torch.no_grad()
def assert_same_function(found, expected, tolerance=1e-5, ids=range(3, 23)):
    ours, theirs = (
        network(input_ids=torch.tensor([list(ids)])).logits.float() for network in (found, expected)
    )
    assert (ours - theirs).norm() < tolerance * theirs.norm()
