import pytest
import torch
from torch.nn.functional import normalize

import references
import tiny
from attribution.gradients.halves import HALF_WIDTH, split_gradients
from attribution.gradients.projection import Projector
from attribution.gradients.whitening import Whitening, fold_to
from attribution.models.interpolation import TUNED
from attribution.tokenization.sequences import TokenSequence


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def projector(model):
    return Projector(tiny.load_stage(model).at(TUNED))


def by_autograd(network, projector, sequence):
    """Each position's term of every layer's projected gradient, and the gradient leaving each block."""
    seen, hooks = {}, []
    for name in [*projector.layers, "0", "1"]:

        def keep(_, inputs, output, name=name):
            output.retain_grad()
            seen[name] = inputs[0][0], output

        hooks.append(network.model.layers.get_submodule(name).register_forward_hook(keep))
    references.summed_loss(network, sequence).backward()
    for hook in hooks:
        hook.remove()
    terms = []
    for name in projector.layers:
        inputs, gradients = seen[name][0].detach(), seen[name][1].grad[0]
        left = gradients @ projector.matrix(name, "output", gradients)
        terms.append(left[:, :, None] * (inputs @ projector.matrix(name, "input", inputs))[:, None])
    return torch.stack(terms, dim=1)[:-1], [seen[block][1].grad[0, :-1] for block in "01"]


def test_halves_and_token_gradients_match_autograd(model, projector):
    two_turns = TokenSequence(list(range(5, 19)), [0, 0, 0, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 1])
    documents = [[two_turns], *references.random_documents(9, 12, 13)]
    whitening = Whitening.fit(projector.project(documents), width=512, damping=0.1)
    network = references.load(model)
    for [sequence], found in zip(documents, split_gradients(projector, whitening, documents), strict=True):
        terms, leaving = by_autograd(network, projector, sequence)
        in_reply = torch.tensor(sequence.weights[1:]) != 0
        for half, positions in [(found.prompt, ~in_reply), (found.reply, in_reply)]:
            expected = fold_to(whitening.signed(terms[positions].sum(0)), HALF_WIDTH)
            assert (half - expected).norm() < 1e-3 * expected.norm()
        [expected] = whitening.fold(terms.sum(0, keepdim=True))
        assert (found.whole - expected).norm() < 1e-3 * expected.norm()
        tokens = normalize(torch.cat([normalize(it[in_reply], dim=1) for it in leaving], dim=1), dim=1)
        torch.testing.assert_close(found.tokens, tokens, atol=1e-4, rtol=0)


def test_a_rejected_reply_counts_against_the_halves_and_has_no_tokens(projector):
    [[chosen], [rejected]] = references.random_documents(9, 12)
    documents = [[chosen], [rejected], [chosen, rejected.scaled(-1)], []]
    whitening = Whitening.fit(projector.project(documents), width=512, damping=0.1)
    first, second, pair, nothing = split_gradients(projector, whitening, documents)
    assert (pair.prompt - first.prompt + second.prompt).norm() < 1e-3 * pair.prompt.norm()
    torch.testing.assert_close(pair.tokens, first.tokens, atol=1e-4, rtol=0)
    assert not len(nothing.tokens) and not nothing.reply.any()
