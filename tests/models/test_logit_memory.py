"""Memory does not grow with length times vocabulary."""

import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import references
import tiny
from attribution.behaviour.likelihood import measure
from attribution.gradients.projection import Projector
from attribution.models.activations import read_activations
from attribution.models.generation import asking, generate_replies, likeliest_continuations
from attribution.models.interpolation import TUNED

VOCABULARY = 1031
"""A prime, so that no other tensor is as wide."""
PASSES = {
    "token losses": lambda model, n: model.token_losses(references.random_documents(n)[0]),
    "readings": lambda model, n: read_activations(model, references.random_documents(n)),
    "gradients": lambda model, n: Projector(model).project(references.random_documents(n)),
    "likelihoods": lambda model, n: measure(
        model, [model.encoder.encode_example(asking("Why?").with_reply("~" * n))]
    ),
    "generation": lambda model, n: generate_replies(model, [asking("~" * n)], 2),
    "beam search": lambda model, n: likeliest_continuations(model, [5] * n, 2, 2),
}


class LiveLogits(TorchDispatchMode):
    """Finds the most values that exist at one time in tensors as wide as the vocabulary."""

    def __init__(self):
        super().__init__()
        self._storages, self.most = weakref.WeakSet(), 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        if isinstance(result, torch.Tensor) and result.shape[-1:] == (VOCABULARY,):
            self._storages.add(result.untyped_storage())
            self.most = max(self.most, sum(storage.nbytes() for storage in self._storages))
        return result


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return tiny.load_stage(tiny.save_model(folder, vocab_size=VOCABULARY, max_position_embeddings=2048)).at(
        TUNED
    )


@pytest.mark.parametrize("run", PASSES.values(), ids=PASSES)
def test_twice_the_length_holds_no_more_logits(model, run):
    with LiveLogits() as short:
        run(model, 900)
    with LiveLogits() as long:
        run(model, 1800)
    assert 0 < long.most <= short.most
